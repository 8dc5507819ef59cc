package netgate

import (
	"cmp"
	"context"
	"errors"
	"net"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/gatelog"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/intercept"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/relay"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
)

var errNoInspector = errors.New("a method or path rule needs the sandbox's CA, and this sandbox started without one\n" +
	"hint: start it with a secret, or with a method or path rule")

// hasRequestRules reports whether the policy judges each request to t.
func (g *Gate) hasRequestRules(t rule.Target) bool {
	// The host's addresses are left out: they only refuse, which admit has done.
	return !t.IsLoopback() && g.policy.Load().Inspects(t, nil)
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
		Judge: func(method, path string) gatelog.Entry {
			d := rule.Decision{Allowed: true} // a host port has no rules
			if r.entry.Kind != gatelog.HostPort {
				d = g.policy.Load().Request(r.target, nil, method, path)
			}
			return newEntry(gatelog.Request, r.target, d)
		},
		Dial: func(ctx context.Context) (net.Conn, error) {
			attempt := *r // requests dial side by side
			conn := g.reach(ctx, &attempt)
			if g.record(attempt.entry); conn == nil {
				return nil, errors.New(cmp.Or(attempt.entry.Error, attempt.entry.Reason))
			}
			return conn, nil
		},
	})
}
