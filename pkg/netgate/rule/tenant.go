package rule

import (
	"fmt"
	"net/netip"
)

// The widest prefixes that a tenant may list when the host sets no ceiling.
const (
	widestIPv4 = 16
	widestIPv6 = 48
)

// CheckTenant judges an allow rule from an untrusted source, such as an
// annotation. host lists the host's own addresses.
//
// Some rule of the ceiling must cover r, and must itself name any loopback,
// link-local, multicast, metadata or host address that r names. With no
// ceiling, r may name none of those, nor a prefix wider than /16 (/48 for IPv6).
func CheckTenant(r Rule, ceiling []Rule, host []netip.Addr) error {
	const hint = "\nhint: the host's administrator can add it to ceiling in the host's configuration"
	c, bits := r.names(host)
	for _, limit := range ceiling {
		if limit.coversHosts(r.hosts) && limit.coversPorts(r) && limit.coversRequests(r.requests) &&
			(!c.guarded() || limit.prefix.Bits() >= bits) {
			return nil
		}
	}
	widest := widestIPv4
	if r.prefix.Addr().Is6() {
		widest = widestIPv6
	}
	switch {
	case len(ceiling) > 0:
		return fmt.Errorf("rule %q is outside the host's ceiling"+hint, r)
	case r.internet:
		return fmt.Errorf("an annotation may not allow %s"+hint, r)
	case c.guarded():
		return fmt.Errorf("rule %q names %s, which an annotation may not"+hint, r, c)
	case r.prefix.IsValid() && r.prefix.Bits() < widest:
		return fmt.Errorf("rule %q is wider than the /%d that an annotation may list"+hint, r, widest)
	}
	return nil
}

// names returns the guarded class that r opens, with the prefix length that
// this takes, or else public.
func (r Rule) names(host []netip.Addr) (class, int) {
	if !r.prefix.IsSingleIP() {
		host = nil
	}
	if c, bits := classify(r.prefix.Addr(), host); c.guarded() && r.prefix.Bits() >= bits {
		return c, bits
	}
	return public, 0
}
