package netgate

import (
	"maps"
	"slices"
	"sync"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/gatelog"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/relay"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
)

// maxClaims bounds what a flow remembers: under a wildcard, a client can name
// another host in every request.
const maxClaims = 16

// flow is an open connection, kept so that a change of the rules can reach it
// and its bytes can be logged.
type flow struct {
	gate    *Gate
	client  *relay.Conn
	policy  *rule.Policy // in force when the client connected
	once    rule.Rule    // granted to it alone, or zero
	sniffer *sniffer     // nil unless its bytes are judged

	mu       sync.Mutex
	claims   []rule.Target // the targets that it was allowed for
	overflow bool          // it had more than maxClaims
	server   *relay.Conn
	closing  gatelog.Entry // what to log at its end; zero if it led nowhere
	isCut    bool
}

// flows is the set of a gate's open connections.
type flows struct {
	mu   sync.Mutex
	open map[*flow]bool
}

func (fs *flows) all() []*flow {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	return slices.Collect(maps.Keys(fs.open))
}

// newFlow keeps the policy that was in force before the first decision on client,
// so that a claim notices any change since.
func (g *Gate) newFlow(client *relay.Conn, r *route) *flow {
	f := &flow{gate: g, client: client, policy: r.policy, once: r.once}
	g.flows.mu.Lock()
	defer g.flows.mu.Unlock()
	g.flows.open[f] = true
	return f
}

// claim notes that the connection was allowed for t.
func (f *flow) claim(t rule.Target) {
	f.mu.Lock()
	switch {
	case slices.Contains(f.claims, t):
	case len(f.claims) < maxClaims:
		f.claims = append(f.claims, t)
	default:
		f.overflow = true
	}
	f.mu.Unlock()
	f.review() // the decision may be older than the rules
}

// carry notes that the connection leads where e says, by way of server if that is not nil.
func (f *flow) carry(e gatelog.Entry, server *relay.Conn) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closing = gatelog.New(gatelog.Closed, e.Host, e.Port)
	f.closing.Verdict = gatelog.Allow
	f.server = server
	if f.isCut && server != nil {
		server.Abort()
	}
}

// review cuts the connection if the rules have changed against it, and reports
// whether it did.
func (f *flow) review() bool {
	if f.gate.policy.Load() == f.policy {
		return false
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.isCut {
		return false
	}
	for _, t := range f.claims {
		if d := f.rejudge(t); !d.Allowed {
			d.Reason = "cut while open: " + d.Reason
			f.gate.record(newEntry(gatelog.Connect, t, d))
			f.isCut = true
			f.client.Abort()
			if f.server != nil {
				f.server.Abort()
			}
			break
		}
	}
	return f.isCut
}

func (f *flow) rejudge(t rule.Target) rule.Decision {
	d := f.gate.judgeWith(f.once, t)
	host, _ := f.gate.uplink.addrs() // without them, judge has refused any address
	switch {
	case !d.Allowed:
	case f.overflow:
		return rule.Decision{Reason: "it named too many hosts to be judged again"}
	case f.gate.policy.Load().Inspects(t, host) && !f.policy.Inspects(t, host):
		return rule.Decision{Reason: "its requests must be inspected now"}
	}
	return d
}

// end logs the connection's bytes, once, and forgets it.
func (f *flow) end() {
	f.mu.Lock()
	if e := f.closing; e.Kind == gatelog.Closed {
		e.Sent, e.Received = f.client.Bytes()
		f.gate.record(e)
		f.closing = gatelog.Entry{}
	}
	f.mu.Unlock()
	f.gate.flows.mu.Lock()
	defer f.gate.flows.mu.Unlock()
	delete(f.gate.flows.open, f)
}
