package netgate

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/gatelog"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/intercept"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/relay"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
)

var errNoInspector = errors.New("a method or path rule needs a CA that the container trusts, and it has none\n" +
	"hint: start it with a secret, or with a method or path rule")

// hasRequestRules reports whether the policy judges each request to t.
func (g *Gate) hasRequestRules(t rule.Target) bool {
	host, err := g.hostAddrsFor(t)
	return !t.IsLoopback() && (err != nil || g.policy.Load().Inspects(t, host))
}

// hostAddrsFor returns the host's addresses if they bear on which rule admits t:
// a prefix does not open one of them, so a narrower rule may be all that does.
func (g *Gate) hostAddrsFor(t rule.Target) ([]netip.Addr, error) {
	if t.Name != "" {
		return nil, nil
	}
	return g.uplink.addrs()
}

func (g *Gate) judgeRequest(once rule.Rule, t rule.Target, method, path string) rule.Decision {
	if t.IsLoopback() {
		return rule.Decision{Allowed: true} // a host port has no rules
	}
	host, err := g.hostAddrsFor(t)
	if err != nil {
		return rule.Decision{Reason: err.Error()}
	}
	return g.policyWith(once).Request(t, host, method, path)
}

// CheckRequest returns the decision that a request would meet, on a connection
// that [Gate.Check] allows.
func (g *Gate) CheckRequest(t rule.Target, method, path string) gatelog.Entry {
	return g.checkRequest(rule.Rule{}, t, method, path)
}

func (g *Gate) checkRequest(once rule.Rule, t rule.Target, method, path string) gatelog.Entry {
	e := newEntry(gatelog.Request, t, g.judgeRequest(once, t, method, path))
	e.Method, e.Path = method, path
	return e
}

// inspect serves a client whose requests are each judged or given a secret.
func (g *Gate) inspect(client *relay.Conn, r *route) {
	if g.inspector == nil {
		g.record(newEntry(gatelog.Connect, r.target, rule.Decision{Reason: "the gate has no CA to inspect it with"}))
		client.Reset()
		return
	}
	r.flow.carry(r.entry, nil)
	g.inspector.Serve(client.Stream(), intercept.Route{
		Target: r.target, Record: g.record,
		Judge: func(method, path string) gatelog.Entry { return g.checkRequest(r.once, r.target, method, path) },
		Dial: func(ctx context.Context) (net.Conn, error) {
			attempt := *r // requests dial side by side
			conn := g.server(ctx, &attempt)
			if conn == nil {
				return nil, errors.New(cmp.Or(attempt.entry.Error, attempt.entry.Reason))
			}
			return conn, nil
		},
	})
}
