package launch

import (
	"cmp"
	"context"
	"fmt"

	"github.com/aisb-runtime/aisb-runtime/internal/proc/gate"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/gatelog"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// ChangeRules adds rules to the container's gate, and so for every container of its network namespace.
func (c *Container) ChangeRules(add netgate.Rules) (gate.Outcome, error) {
	if mode := c.Plan().Network.Mode; !mode.Gated() {
		return gate.Outcome{}, fmt.Errorf("container %s has no gate, since net is %s\n"+
			"hint: start it with --net deny to allow hosts as it runs", c.ID, mode)
	}
	return gate.Change(cmp.Or(c.state.Lease, gate.LeaseOf(c.Dir())), add)
}

// Network returns the container's network with the rules that its gate now has,
// or as it was planned if there is no gate to ask.
func (c *Container) Network() spec.Network {
	n := c.Plan().Network
	now, err := c.ChangeRules(netgate.Rules{})
	if err != nil {
		return n
	}
	n.Allow, n.Deny = now.Allow, now.Deny
	if len(n.Allow) > 0 {
		n.Mode = spec.NetAllow
	}
	return n
}

// Check returns what the gate of a request's sandbox would decide of a connection,
// or with a path of a request. It may look up the name, and dials nothing else.
func Check(ctx context.Context, r Request, target rule.Target, method, path string) (gatelog.Entry, error) {
	r.DryRun, r.NoFiles = true, true
	p, err := NewPlan(r)
	if err != nil {
		return gatelog.Entry{}, err
	}
	config, err := gate.Configure(p.Network, r.Host.Addrs)
	if err != nil {
		return gatelog.Entry{}, err
	}
	g := netgate.New(config)
	entry := g.Check(ctx, target)
	if entry.Allowed() && path != "" {
		entry = g.CheckRequest(target, method, path)
	}
	switch mode := p.Network.Mode; mode {
	case spec.NetFull:
		entry.Verdict, entry.Rule, entry.Reason, entry.Fix = gatelog.Allow, "net is "+string(mode), "", ""
	case spec.NetNone:
		entry.Verdict, entry.Rule, entry.Reason, entry.Fix = gatelog.Deny, "", "net is "+string(mode), ""
	}
	return entry, nil
}
