package container

import (
	"fmt"

	"github.com/aisb-runtime/aisb-runtime/internal/proc/gate"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// ChangeRules adds rules to the container's gate, and so for every container of
// its network namespace. They last as long as the gate does.
func (c *Container) ChangeRules(add netgate.Rules) (gate.Outcome, error) {
	if mode := c.Plan().Network.Mode; !mode.Gated() {
		return gate.Outcome{}, fmt.Errorf("container %s has no gate, since net is %s\nhint: start it with --net deny to allow hosts as it runs", c.ID, mode)
	}
	return gate.Change(c.state.Lease, add)
}

// Network returns the container's network with the rules that its gate now has,
// or as it was planned if there is no gate to ask.
func (c *Container) Network() spec.Network {
	n := c.Plan().Network
	if now, err := c.ChangeRules(netgate.Rules{}); err == nil {
		if n.Allow, n.Deny = now.Allow, now.Deny; len(n.Allow) > 0 {
			n.Mode = spec.NetAllow
		}
	}
	return n
}
