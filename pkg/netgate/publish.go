package netgate

import (
	"fmt"
	"net"
	"net/netip"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/gatelog"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/relay"
)

// Publish relays the connections that l accepts to a port of the sandbox's
// loopback, until l fails or is closed. inward dials from inside the sandbox.
func (g *Gate) Publish(l *net.TCPListener, port uint16, inward *net.Dialer) error {
	return accept(l, func(conn *net.TCPConn) {
		visitor := relay.NewConn(conn)
		e := gatelog.New(gatelog.Publish, "localhost", port)
		defer g.connections.Add(-1)
		var a attempt
		if g.connections.Add(1) > maxConnections {
			e.Reason = tooMany
		} else {
			e.Verdict = gatelog.Allow
			a = dialLoopback(inward, port)
		}
		if a.err != nil {
			e.Error = a.err.Error()
		}
		g.record(e)
		if a.conn == nil {
			visitor.Reset()
			return
		}
		server := relay.NewConn(a.conn)
		defer g.published.add(leg{inside: server, outside: visitor})()
		relay.Join(visitor, server, func() error { return visitor.CopyTo(server, relay.All) })
	})
}

// dialLoopback tries both addresses, since a server told "localhost" takes either.
func dialLoopback(d *net.Dialer, port uint16) attempt {
	a := dial(d, loopback(), port)
	if a.err != nil {
		a.err = fmt.Errorf("no server answers inside: %w", a.err)
	}
	return a
}

func loopback() []netip.Addr {
	return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}
}
