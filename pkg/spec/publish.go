package spec

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// Published is one value of the publish key.
type Published struct {
	// Host is where the gate listens. Port 0 asks the runtime for a free one.
	Host netip.AddrPort `json:"host"`
	// Port is the port of the sandbox's loopback.
	Port uint16 `json:"port"`
}

// String writes the value in full, as the key takes it.
func (p Published) String() string { return fmt.Sprintf("%s:%d", p.Host, p.Port) }

// parsePublished reads [[ADDRESS:]HOSTPORT:]PORT.
func parsePublished(s string) (Published, error) {
	host, inside := s, s
	if i := strings.LastIndex(s, ":"); i >= 0 {
		host, inside = s[:i], s[i+1:]
	}
	if !strings.Contains(host, ":") {
		host = "127.0.0.1:" + host
	}
	port, portErr := parsePort(inside)
	listen, err := netip.ParseAddrPort(host)
	if cmp.Or(portErr, err) != nil {
		return Published{}, fmt.Errorf("%q is not a port to publish\n"+
			"hint: write PORT, HOSTPORT:PORT or ADDRESS:HOSTPORT:PORT, such as 3000 or 0.0.0.0:8080:3000", s)
	}
	return Published{netip.AddrPortFrom(listen.Addr().Unmap(), listen.Port()), port}, nil
}

func (plan *Plan) checkPublished(Host) error {
	n := plan.Network
	for _, p := range n.Publish {
		switch {
		case n.Shared:
			return errors.New("publish is refused in an engine's network\n" +
				"hint: use the engine's own means, such as docker run -p")
		case !n.Mode.Gated():
			return fmt.Errorf("net is %s, and publish needs the gate\n"+
				"hint: drop publish, or use --net deny or --net allow", n.Mode)
		case slices.Contains(n.HostPorts, p.Port):
			return fmt.Errorf("port %d inside is both published and a host-port, so it would lead back to the host\n"+
				"hint: serve on another port", p.Port)
		case !p.Host.Addr().IsLoopback():
			plan.warn("publish: whoever can reach %s has a two-way channel to port %d inside", p.Host, p.Port)
		}
	}
	return nil
}
