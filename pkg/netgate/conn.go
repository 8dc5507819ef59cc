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

// target returns what an address that the sandbox used stands for.
func (g *Gate) target(dst netip.AddrPort) rule.Target {
	if name, ok := g.synthetic.Name(dst.Addr()); ok {
		return rule.Target{Name: name, Port: dst.Port()}
	}
	return rule.Target{Addr: dst.Addr(), Port: dst.Port()}
}

// count adds a connection to those that are open, and reports whether there is room for it.
func (g *Gate) count(t rule.Target) bool {
	if g.connections.Add(1) > maxConnections {
		g.record(newEntry(gatelog.Connect, t, rule.Decision{Reason: tooMany}))
		return false
	}
	return true
}

// isLookup reports whether a connection is for our own name server.
func (g *Gate) isLookup(r *route) bool {
	return isResolver(r.target) || !r.entry.Allowed() && r.target.Port == dns.Port && g.resolver.Expecting()
}

func plain(a netip.AddrPort) netip.AddrPort {
	return netip.AddrPortFrom(a.Addr().Unmap().WithZone(""), a.Port())
}

// handle sees a connection for dst through to its end.
func (g *Gate) handle(conn *net.TCPConn, dst netip.AddrPort) {
	client := relay.NewConn(conn)
	dst = plain(dst)
	defer g.connections.Add(-1)
	r := g.handshakes.take(ends{plain(conn.RemoteAddr().(*net.TCPAddr).AddrPort()), dst})
	if r == nil && !g.count(g.target(dst)) {
		client.Reset()
		return
	}
	// Judging, dialling and logging take a deep stack, which this goroutine would
	// keep for as long as the connection lasts.
	opened := make(chan func())
	g.workers.Go(func() {
		if r == nil {
			r = g.admitOrAsk(g.target(dst))
		}
		r.flow = g.newFlow(client, r)
		opened <- g.open(r, conn, dst.Addr())
	})
	carry := <-opened
	defer r.dropDialled()
	defer r.flow.end()
	if carry != nil {
		carry()
	}
	if s := r.flow.sniffer; s != nil {
		s.account(0)
	}
}

// open acts on a route's decision. It returns what carries the connection on, or nil if it is over.
func (g *Gate) open(r *route, conn *net.TCPConn, addr netip.Addr) (carry func()) {
	client := r.flow.client
	if r.waited && r.dialled == nil && r.entry.Allowed() && client.HasHungUp() {
		// Its request would be carried out with nobody to hear of it, and once more for each retry.
		r.entry = newEntry(gatelog.Connect, r.target, rule.Decision{Reason: "its client hung up before the answer"})
	}
	if r.entry.Allowed() && r.entry.Kind == gatelog.Connect {
		r.flow.claim(r.target)
	}
	switch {
	case g.isLookup(r):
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
	return g.connectSniffed(client, r, addr)
}

// connectSniffed is connect for a client whose bytes are judged. Unless it has been
// dialled already, the server hears nothing of a client that opens with a false name.
func (g *Gate) connectSniffed(client *relay.Conn, r *route, dialled netip.Addr) (carry func()) {
	s := g.newSniffer(client, r.target, dialled)
	s.flow, r.flow.sniffer = r.flow, s
	var first []byte
	if r.dialled == nil {
		var err error
		first, err = s.next(time.Now().Add(firstBytesWait(r.target.Port)))
		if err != nil && !errors.Is(err, io.EOF) {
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
		return s.forward(server)
	})
}

// firstBytesWait is how long a silent client delays the dial. It may be
// waiting for the server to speak.
func firstBytesWait(port uint16) time.Duration {
	if port == 80 || port == 443 {
		return time.Second
	}
	return 200 * time.Millisecond // only behind a fence without taps
}

// server returns a connection to the server of an admitted route. It dials, and logs
// the outcome, unless that was done during the handshake.
func (g *Gate) server(ctx context.Context, r *route) *net.TCPConn {
	conn := r.takeDialled()
	if conn == nil {
		conn = g.reach(ctx, r)
		g.record(r.entry)
	}
	if conn != nil && r.entry.Kind == gatelog.Connect {
		r.flow.claim(rule.Target{Name: r.target.Name, Addr: r.entry.Address, Port: r.target.Port})
	}
	return conn
}

// connect returns the relay between a client and the server of an admitted route.
func (g *Gate) connect(client *relay.Conn, r *route, forward func(server *relay.Conn) error) (carry func()) {
	conn := g.server(context.Background(), r)
	if conn == nil {
		client.Reset()
		return nil
	}
	server := relay.NewConn(conn)
	r.flow.carry(r.entry, server)
	return func() { relay.Join(client, server, func() error { return forward(server) }) }
}
