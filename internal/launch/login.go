package launch

import (
	"net"
	"net/netip"

	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/agent"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// ForLogin turns a resolved request into the run of an agent's login, and returns the ports that are taken.
// Of the policy it keeps what decides how the host reaches a service, and what the agent needs to start.
func (r *Request) ForLogin(login agent.NewLogin) (taken []uint16) {
	p := r.Policy
	r.Command = login.Command
	r.Policy = spec.Policy{
		Agent: agent.NameOf(login.Command), NewLogin: login.Name, Temp: true, EphemeralHome: true, NoAgents: true,
		Deny: p.Deny, Proxy: p.Proxy, CA: p.CA, Synthetic: p.Synthetic, Tools: p.Tools, Agents: p.Agents,
	}
	for _, port := range login.Ports {
		address := netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), port)
		l, err := net.Listen("tcp", address.String())
		if err != nil {
			taken = append(taken, port)
			continue
		}
		l.Close()
		r.Policy.Publish = append(r.Policy.Publish, spec.Published{Host: address, Port: port})
	}
	return taken
}
