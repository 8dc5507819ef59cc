package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/proc/gate"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/gatelog"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// ChangeRules changes the rules of the container's gate, and so for every container of its network namespace.
func (c *Container) ChangeRules(change netgate.Change) (gate.Outcome, error) {
	if mode := c.Plan().Network.Mode; !mode.Gated() {
		return gate.Outcome{}, fmt.Errorf("container %s has no gate, since net is %s\n"+
			"hint: start it with --net deny to allow hosts as it runs", c.ID, mode)
	}
	if len(change.Revoke) > 0 && c.state.Version == 1 { // its gate would ignore it
		return gate.Outcome{}, fmt.Errorf("container %s is of a release that cannot revoke\nhint: use gate deny", c.ID)
	}
	if c.Plan().Door != spec.DoorEngine || change.IsEmpty() {
		return gate.Change(c.lease(), change)
	}
	if len(change.Allow) > 0 && gate.IsCut(c.lease()) {
		return gate.Outcome{}, fmt.Errorf("container %s has lost its network to a change of policy\n"+
			"hint: restart its whole pod, or undo that change", c.ID)
	}
	if slices.ContainsFunc(slices.Concat(change.Allow, change.Deny), rule.Rule.Narrow) && !c.Plan().Network.Inspects() {
		return gate.Outcome{}, fmt.Errorf("a method or path rule needs the gate's CA, and container %s started without one\n"+
			"hint: start it with a secret, or with a method or path rule", c.ID)
	}
	return gate.Override(c.lease(), change)
}

func (c *Container) lease() string { return cmp.Or(c.state.Lease, gate.LeaseOf(c.Dir())) }

// Network returns the container's network with the rules that its gate now has,
// or as it was planned if there is no gate to ask.
func (c *Container) Network() spec.Network {
	n := c.Plan().Network
	if gate.IsCut(c.lease()) {
		n.Mode, n.Allow = spec.NetNone, nil
		return n
	}
	now, err := c.ChangeRules(netgate.Change{})
	if err != nil {
		return n
	}
	n.Allow, n.Deny = now.Allow, now.Deny
	switch {
	case len(n.Allow) > 0:
		n.Mode = spec.NetAllow
	case len(n.HostPorts) == 0:
		n.Mode = spec.NetDeny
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

// ReservePorts gives a free port to each published port that asks for one. The
// sockets keep others from being given the same; release them once the run has started.
func (r *Request) ReservePorts() (chosen []spec.Published, release func(), err error) {
	var sockets []int
	release = func() {
		for _, socket := range sockets {
			unix.Close(socket)
		}
	}
	for i, p := range r.Policy.Publish {
		if p.Host.Port() != 0 {
			continue
		}
		socket, port, err := reservePort(p.Host.Addr())
		if err != nil {
			release()
			return nil, nil, fmt.Errorf("find a free port on %s: %w\nhint: name an address of this host", p.Host.Addr(), err)
		}
		r.Policy.Publish[i].Host = netip.AddrPortFrom(p.Host.Addr(), port)
		sockets, chosen = append(sockets, socket), append(chosen, r.Policy.Publish[i])
	}
	return chosen, release, nil
}

// reservePort binds a socket and does not listen, so that the gate can.
func reservePort(addr netip.Addr) (socket int, port uint16, err error) {
	family, address := unix.AF_INET6, unix.Sockaddr(&unix.SockaddrInet6{Addr: addr.As16()})
	if addr.Is4() {
		family, address = unix.AF_INET, &unix.SockaddrInet4{Addr: addr.As4()}
	}
	if socket, err = unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0); err != nil {
		return 0, 0, err
	}
	// With the option set first, the kernel could pick a port that another reservation has.
	err = errors.Join(unix.Bind(socket, address), unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1))
	if err == nil {
		address, err = unix.Getsockname(socket)
	}
	if err != nil {
		unix.Close(socket)
		return 0, 0, err
	}
	if v4, ok := address.(*unix.SockaddrInet4); ok {
		return socket, uint16(v4.Port), nil
	}
	return socket, uint16(address.(*unix.SockaddrInet6).Port), nil
}
