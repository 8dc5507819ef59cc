package netgate

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"time"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/dns"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/gatelog"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/relay"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
)

// handle sees a connection for dst through to its end.
func (g *Gate) handle(conn *net.TCPConn, dst netip.AddrPort) {
	client := relay.NewConn(conn)
	addr := dst.Addr().Unmap().WithZone("")
	t := rule.Target{Addr: addr, Port: dst.Port()}
	if name, ok := g.synthetic.Name(addr); ok {
		t = rule.Target{Name: name, Port: dst.Port()}
	}

	defer g.connections.Add(-1)
	if g.connections.Add(1) > maxConnections {
		g.record(newEntry(gatelog.Connect, t, rule.Decision{Reason: tooMany}))
		client.Reset()
		return
	}

	f := g.newFlow(client)
	defer f.end()
	// Judging, dialling and logging take a deep stack, which this goroutine would
	// keep for as long as the connection lasts.
	opened := make(chan func())
	go func() { opened <- g.open(f, conn, t, addr) }()
	if carry := <-opened; carry != nil {
		carry()
	}
	if f.watch != nil {
		f.watch.account(0)
	}
}

// open decides on a connection. It returns what carries it on, or nil if it is over.
func (g *Gate) open(f *flow, conn *net.TCPConn, t rule.Target, addr netip.Addr) (carry func()) {
	client, r := f.client, g.admit(t)
	if r.flow = f; r.entry.Allowed() && r.entry.Kind == gatelog.Connect {
		f.claim(r.target)
	}
	switch {
	case isResolver(t), !r.entry.Allowed() && t.Port == dns.Port && g.resolver.Expecting():
		return func() { g.dns.ServeTCP(conn, addr) }
	case !r.entry.Allowed():
		g.record(r.entry)
		client.Reset()
		return nil
	case g.inspector.HasSecret(r.target), g.hasRequestRules(r.target):
		return func() { g.inspect(client, r) }
	case r.entry.Kind == gatelog.HostPort, g.byAddress:
		return g.connect(client, r, func(server *relay.Conn) error { return client.CopyTo(server, relay.All) })
	}
	return g.connectWatched(client, r, addr)
}

// connectWatched is connect for a client whose bytes are judged. The server
// hears nothing of a client that opens with a false name.
func (g *Gate) connectWatched(client *relay.Conn, r *route, dialled netip.Addr) (carry func()) {
	w := g.newWatch(client, r.target, dialled)
	w.flow, r.flow.watch = r.flow, w
	var first []byte
	if wait := firstBytesWait(r.target.Port); wait > 0 {
		var err error
		if first, err = w.next(time.Now().Add(wait)); err != nil && !errors.Is(err, io.EOF) {
			client.Reset()
			return nil
		}
	}
	return g.connect(client, r, func(server *relay.Conn) error {
		err := server.Send(first)
		first = nil // not to be kept for the life of the connection
		if err != nil {
			return err
		}
		return w.forward(server)
	})
}

// firstBytesWait is how long a silent client delays the dial. It may be
// waiting for the server to speak.
func firstBytesWait(port uint16) time.Duration {
	switch port {
	case 80, 443:
		return time.Second
	case 21, 22, 23, 25, 110, 119, 143, 587, 3306, 4222, 5900:
		return 0
	}
	return 200 * time.Millisecond
}

// connect resolves and dials an admitted route, logs the outcome, and returns the relay.
func (g *Gate) connect(client *relay.Conn, r *route, forward func(server *relay.Conn) error) (carry func()) {
	conn := g.reach(context.Background(), r)
	g.record(r.entry)
	if conn == nil {
		client.Reset()
		return nil
	}
	server := relay.NewConn(conn)
	r.flow.carry(r.entry, server)
	return func() { relay.Join(client, server, func() error { return forward(server) }) }
}
