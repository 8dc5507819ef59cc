package rule

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
)

// Target is where a connection goes: a canonical name or else an address, and a port.
type Target struct {
	Name string
	Addr netip.Addr
	Port uint16
}

// ParseTarget reads HOST[:PORT] or a pasted URL. The port is 443 by default.
func ParseTarget(s string) (Target, error) {
	s = strings.TrimSpace(s)
	t, err := parseTarget(s)
	if err != nil {
		return Target{}, fmt.Errorf("target %q: %w", redact(s), err)
	}
	return t, nil
}

func parseTarget(s string) (Target, error) {
	p, err := split(s)
	if err != nil {
		return Target{}, err
	}
	t, err := parseHost(p.host)
	if err != nil {
		return Target{}, err
	}
	t.Port, err = parsePort(cmp.Or(p.port, "443"))
	return t, err
}

// ParseAuthority reads HOST[:PORT] as it appears on the wire, in a Host header
// or a TLS server name. The port is 0 if there is none.
func ParseAuthority(s string) (Target, error) {
	if strings.ContainsFunc(s, func(c rune) bool { return notInName(c) && !strings.ContainsRune("[:]", c) }) {
		return Target{}, errName
	}
	p, err := splitPort(s)
	if err != nil {
		return Target{}, err
	}
	t, err := parseHost(p.host)
	if err == nil && p.port != "" {
		t.Port, err = parsePort(p.port)
	}
	return t, err
}

func parseHost(s string) (Target, error) {
	if a, err := netip.ParseAddr(s); err == nil && a.Zone() == "" {
		return Target{Addr: a.Unmap()}, nil
	}
	name, err := parseName(s)
	return Target{Name: name}, err
}

// Host returns the name, or else the address.
func (t Target) Host() string {
	if t.Name == "" && t.Addr.IsValid() {
		return t.Addr.String()
	}
	return t.Name
}

// String returns HOST:PORT.
func (t Target) String() string { return net.JoinHostPort(t.Host(), strconv.Itoa(int(t.Port))) }

// IsLoopback reports whether a connection to t stays on the machine, or in the
// sandbox, that makes it.
func (t Target) IsLoopback() bool {
	return isLocalhost(t.Name) || t.Addr.IsLoopback() || t.Addr.IsUnspecified()
}

// Rule returns the allow rule that a person would write for t.
func (t Target) Rule() Rule {
	if t.Name == "" {
		return Rule{hosts: hosts{prefix: single(t.Addr)}, port: t.Port}
	}
	r := Rule{hosts: hosts{name: t.Name, apex: true}}
	if !isWeb(t.Port) {
		r.port = t.Port
	}
	return r
}
