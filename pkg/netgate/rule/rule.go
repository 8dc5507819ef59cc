// Package rule parses network rules and decides what they admit. It does no I/O.
//
//	example.com        ports 80 and 443; as a deny rule, every port
//	example.com:22     one port
//	example.com:*      every port
//	*.example.com      every name below example.com
//	.example.com       those, and example.com itself
//	192.0.2.7:5432     an address; [2001:db8::1]:443 for IPv6
//	10.0.0.0/8:443     a prefix; [2001:db8::/32]:443 for IPv6
//	https://a.test/    a pasted URL: its host and port
//	GET a.test/x/**    some requests: * within a segment, ** for any segments
//	@internet          every port of every public host
package rule

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
)

// Rule is a set of hosts and ports, and perhaps of requests to them. Two
// spellings of a host compare equal. The zero Rule matches nothing.
type Rule struct {
	hosts
	requests
	port    uint16 // 0 if the rule gives no number
	anyPort bool
}

// hosts is either a name, the names below it, or both; or else a prefix, or every public host.
type hosts struct {
	name        string
	apex, below bool
	prefix      netip.Prefix
	internet    bool
}

// Internet returns the rule @internet: every port of every public address, by any
// name. It is an allow rule only. The host, private ranges and metadata addresses
// stay closed, also to a name that resolves to them.
func Internet() Rule { return Rule{hosts: hosts{internet: true}, anyPort: true} }

const internetName = "@internet"

// Parse reads one rule.
func Parse(s string) (Rule, error) {
	s = strings.TrimSpace(s)
	r, err := parse(s)
	if err != nil {
		return Rule{}, fmt.Errorf("rule %q: %w", redact(s), err)
	}
	return r, nil
}

func parse(s string) (Rule, error) {
	// Long lists are made of bare names.
	if name, err := CanonicalName(s); err == nil && !isLocalhost(name) {
		return Rule{hosts: hosts{name: name, apex: true}}, nil
	}
	if s == internetName {
		return Internet(), nil
	}
	if strings.HasPrefix(s, "@") {
		return Rule{}, errors.New("a preset cannot stand here\nhint: list its rules, which inspect --allow @NAME shows")
	}
	methods, s, err := cutMethods(s)
	if err != nil {
		return Rule{}, err
	}
	p, err := split(s)
	if err != nil {
		return Rule{}, err
	}
	r := Rule{anyPort: p.port == "*"}
	if r.requests, err = parseRequests(methods, p.path); err != nil {
		return Rule{}, err
	}
	if p.port != "" && !r.anyPort {
		if r.port, err = parsePort(p.port); err != nil {
			return Rule{}, err
		}
	}
	if r.hosts, err = parseHosts(p.host); err != nil {
		return Rule{}, err
	}
	if r.Narrow() && r.prefix.IsValid() && !r.prefix.IsSingleIP() {
		return Rule{}, errors.New("a prefix takes no method or path\nhint: name one host")
	}
	if isLocalhost(r.name) {
		port := "PORT"
		if r.port != 0 {
			port = strconv.Itoa(int(r.port))
		}
		return Rule{}, fmt.Errorf("localhost is the sandbox's own loopback\n"+
			"hint: to reach a port of the host's, use --host-port %s", port)
	}
	return r, nil
}

func parseHosts(s string) (hosts, error) {
	if s == "*" {
		return hosts{}, errors.New("a rule cannot match every host\n" +
			"hint: for every public one, allow @internet; for an open network, use --net full")
	}
	if strings.Contains(s, "/") {
		prefix, err := parsePrefix(s)
		return hosts{prefix: prefix}, err
	}
	h := hosts{apex: true}
	if rest, ok := strings.CutPrefix(s, "*."); ok {
		s, h = rest, hosts{below: true}
	} else if rest, ok := strings.CutPrefix(s, "."); ok {
		s, h.below = rest, true
	}
	if strings.Contains(s, "*") {
		return hosts{}, errors.New("a wildcard stands only for the leading labels\nhint: write it as *.example.com")
	}
	t, err := parseHost(s)
	switch {
	case err != nil:
		return hosts{}, err
	case t.Name != "":
		h.name = t.Name
		return h, nil
	case h.below:
		return hosts{}, errors.New("an address takes no wildcard\nhint: write a prefix, such as 192.0.2.0/24")
	}
	return hosts{prefix: single(t.Addr)}, nil
}

func parsePrefix(s string) (netip.Prefix, error) {
	p, err := netip.ParsePrefix(s)
	if err != nil {
		return netip.Prefix{}, errors.New("not an address prefix\nhint: write it as 192.0.2.0/24 or 2001:db8::/32")
	}
	if p != p.Masked() {
		return netip.Prefix{}, fmt.Errorf("the address has bits set beyond the prefix length\n"+
			"hint: write %s, or %s alone", p.Masked(), p.Addr())
	}
	if p.Addr().Is4In6() {
		p = netip.PrefixFrom(p.Addr().Unmap(), p.Bits()-96)
	}
	return p, nil
}

func single(a netip.Addr) netip.Prefix { return netip.PrefixFrom(a, a.BitLen()) }

// Prefix returns the addresses of an address rule.
func (r Rule) Prefix() (netip.Prefix, bool) { return r.prefix, r.prefix.IsValid() }

// String returns the rule's canonical spelling, which Parse accepts.
// It is empty for the zero Rule.
func (r Rule) String() string {
	if r.internet {
		return internetName
	}
	host, rest := r.hosts.String(), r.path
	if r.anyPort {
		rest = ":*" + rest
	} else if r.port != 0 {
		rest = ":" + strconv.Itoa(int(r.port)) + rest
	}
	if r.prefix.Addr().Is6() && rest != "" {
		host = "[" + host + "]"
	}
	if r.methods != "" {
		host = r.methods + " " + host
	}
	return host + rest
}

func (h hosts) String() string {
	switch {
	case h.prefix.IsSingleIP():
		return h.prefix.Addr().String()
	case h.prefix.IsValid():
		return h.prefix.String()
	case h.apex && h.below:
		return "." + h.name
	case h.below:
		return "*." + h.name
	}
	return h.name
}

// MarshalText implements [encoding.TextMarshaler].
func (r Rule) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (r *Rule) UnmarshalText(text []byte) (err error) {
	*r, err = Parse(string(text))
	return err
}

// isWeb reports whether an allow rule without a port covers port.
func isWeb(port uint16) bool { return port == 80 || port == 443 }
