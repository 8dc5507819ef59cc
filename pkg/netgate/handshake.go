package netgate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/fence"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/gatelog"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
)

// Other than on the web's ports, the fence holds a client's handshake back while
// the gate judges and dials. So a closed port looks closed, and a script that
// waits for a server does wait.

// claimWait is how long a server's connection waits for a client that may have given up.
const claimWait = 5 * time.Second

// ends identify a client's connection.
type ends struct{ from, to netip.AddrPort }

// handshakes are the connections that the gate has seen begin, and not yet accepted.
// Each counts in Gate.connections.
type handshakes struct {
	mu sync.Mutex
	// routes has nil for one whose server is still being dialled.
	routes map[ends]*route
}

// begin adds a handshake, unless it is there: a client repeats its packet while it waits.
func (h *handshakes) begin(e ends) (ready, known bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	r, known := h.routes[e]
	if !known {
		h.routes[e] = nil
	}
	return r != nil, known
}

func (h *handshakes) set(e ends, r *route) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.routes[e] = r
}

// remove removes a handshake if r is still its route, and reports whether it did.
func (h *handshakes) remove(e ends, r *route) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	current, known := h.routes[e]
	if !known || current != r {
		return false
	}
	delete(h.routes, e)
	return true
}

// take returns the route of a connection that has been accepted, or nil.
func (h *handshakes) take(e ends) *route {
	h.mu.Lock()
	defer h.mu.Unlock()
	r := h.routes[e]
	if r != nil {
		delete(h.routes, e)
	}
	return r
}

// serveTap answers the handshakes and logs the datagrams of a tap, until it is stopped.
// If an answer is lost, the client asks again.
func (g *Gate) serveTap(tap *fence.Tap) error {
	for {
		p, err := tap.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("read from the firewall: %w", err)
		}
		if p.UDP {
			g.record(newEntry(gatelog.UDP, g.target(p.To), rule.Decision{Reason: "only TCP leaves the sandbox"}))
			continue
		}
		switch ready, known := g.handshakes.begin(ends{p.From, p.To}); {
		case ready:
			_ = p.Accept()
		case !known:
			g.workers.Go(func() { g.answer(p) })
		}
	}
}

// answer accepts a handshake if its server does, and otherwise refuses it.
func (g *Gate) answer(p fence.Packet) {
	e := ends{p.From, p.To}
	r, accept := g.dialFirst(g.target(p.To))
	if r == nil {
		g.connections.Add(-1)
		g.handshakes.remove(e, nil)
	} else {
		g.handshakes.set(e, r)
		time.AfterFunc(claimWait, func() {
			if g.handshakes.remove(e, r) {
				r.dropDialled()
				g.connections.Add(-1)
			}
		})
	}
	if accept {
		_ = p.Accept()
	} else {
		_ = p.Refuse()
	}
}

// dialFirst counts, judges and dials a connection. It returns no route if there is no server to keep.
func (g *Gate) dialFirst(t rule.Target) (_ *route, accept bool) {
	if !g.count(t) {
		return nil, false
	}
	r := g.admitOrAsk(t)
	if g.isLookup(r) {
		return nil, true
	}
	var server *net.TCPConn
	if r.entry.Allowed() {
		server = g.reach(context.Background(), r)
	}
	g.record(r.entry)
	if server == nil {
		return nil, false
	}
	r.dialled = make(chan *net.TCPConn, 1)
	r.dialled <- server
	return r, true
}

// takeDialled returns the connection that dialFirst made, once, and otherwise nil.
func (r *route) takeDialled() *net.TCPConn {
	select {
	case server := <-r.dialled:
		return server
	default:
		return nil
	}
}

func (r *route) dropDialled() {
	if server := r.takeDialled(); server != nil {
		_ = server.Close()
	}
}
