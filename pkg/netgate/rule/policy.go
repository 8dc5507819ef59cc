package rule

import (
	"iter"
	"net/netip"
	"slices"
	"strings"
)

// Policy decides by a list of allow rules and a list of deny rules; deny wins.
// The cost of judging a connection does not grow with the lists. A Policy never
// changes, and the zero Policy refuses everything.
type Policy struct {
	allow, deny index
	listed      map[hosts][]*Rule // the allow rules for names, whatever their ports
	internet    bool

	// A narrow allow rule opens a connection; a narrow deny rule closes none.
	narrow                  index
	narrowAllow, narrowDeny []Rule
}

// Decision is a Policy's answer. The zero Decision refuses.
type Decision struct {
	Allowed bool
	// Rule is the rule that decided. It is zero for a refusal that one more
	// allow rule would lift.
	Rule Rule
	// Exact is set when Rule spells out the name, not a wildcard above it.
	Exact bool
	// Reason explains a refusal.
	Reason string
	// Missing is the allow rule that would lift a refusal, or zero.
	Missing Rule
	// guarded says that Missing would open an address that leads to the host or its surroundings.
	guarded bool
}

// NewPolicy indexes the rules.
func NewPolicy(allow, deny []Rule) *Policy {
	allow, deny = slices.Clone(allow), slices.Clone(deny)
	p := &Policy{allow: newIndex(len(allow)), deny: newIndex(len(deny)), narrow: newIndex(0)}
	p.listed = make(map[hosts][]*Rule, len(allow))
	for i := range allow {
		r := &allow[i]
		if r.internet {
			p.internet = true
			continue
		}
		if r.Narrow() {
			p.narrow.add(r)
			p.narrowAllow = append(p.narrowAllow, *r)
		} else {
			p.allow.add(r)
		}
		if r.name != "" {
			p.listed[r.hosts] = append(p.listed[r.hosts], r)
		}
	}
	p.deny.bareIsAny = true
	for i := range deny {
		if r := &deny[i]; r.Narrow() {
			p.narrowDeny = append(p.narrowDeny, *r)
		} else {
			p.deny.add(r)
		}
	}
	return p
}

// Lookup decides whether a canonical name may be looked up, which it may if a
// connection to some port of it is allowed.
func (p *Policy) Lookup(name string) Decision {
	if r, ok := p.deny.find(covering(name), 0); ok {
		return denied(r)
	}
	d := unlisted(Target{Name: name})
	for h := range covering(name) {
		for _, r := range p.listed[h] {
			ports := []uint16{r.port} // 0 stands for a port that no rule gives
			if r.port == 0 && !r.anyPort {
				ports = []uint16{80, 443}
			}
			for _, port := range ports {
				d = p.name(Target{Name: name, Port: port})
				if d.Allowed {
					return d
				}
			}
		}
	}
	if p.opensInternet(name) {
		return Decision{Allowed: true, Rule: Internet()}
	}
	return d
}

func (p *Policy) opensInternet(name string) bool { return p.internet && !isLocalhost(name) }

// Connect decides on a connection to t. host lists the host's own addresses.
// The addresses of an allowed name must still pass [Policy.Resolved].
func (p *Policy) Connect(t Target, host []netip.Addr) Decision {
	if t.Name != "" {
		return p.name(t)
	}
	t.Addr = plain(t.Addr)
	if r, ok := p.deniedAddr(t.Addr, t.Port); ok {
		return denied(r)
	}
	c, bits := classify(t.Addr, host)
	if r, ok := p.allow.find(p.allow.holding(t.Addr, bits), t.Port); ok {
		return Decision{Allowed: true, Rule: r}
	}
	if r, ok := p.narrow.find(p.narrow.holding(t.Addr, bits), t.Port); ok {
		return Decision{Allowed: true, Rule: r}
	}
	if p.internet && c == public {
		return Decision{Allowed: true, Rule: Internet()}
	}
	d := unlisted(t)
	d.guarded = c.guarded()
	if c.guarded() || p.internet {
		d.Reason = t.Addr.String() + " is " + string(c)
	}
	return d
}

// Resolved decides on a connection to t.Name that would go to t.Addr.
func (p *Policy) Resolved(t Target, host []netip.Addr) Decision {
	byName := p.name(t)
	if !byName.Allowed {
		return byName
	}
	addr := plain(t.Addr)
	byAddr := p.Connect(Target{Addr: addr, Port: t.Port}, host)
	if byAddr.Rule.Narrow() { // it opens the address to some requests, not to a name
		byAddr = unlisted(Target{Addr: addr, Port: t.Port})
	}
	switch c, _ := classify(addr, host); {
	case byAddr.Allowed:
		return byName
	case byAddr.Rule != Rule{}, c.guarded():
		return byAddr
	case c == private && !byName.Exact:
		return Decision{
			Reason: addr.String() + " is a private address, which a wildcard does not open", Missing: t.Rule(),
		}
	}
	return byName
}

func (p *Policy) name(t Target) Decision {
	if r, ok := p.deny.find(covering(t.Name), t.Port); ok {
		return denied(r)
	}
	whole, isWhole := p.allow.find(covering(t.Name), t.Port)
	narrow, isNarrow := p.narrow.find(covering(t.Name), t.Port)
	switch {
	case isWhole:
		return Decision{Allowed: true, Rule: whole, Exact: whole.name == t.Name}
	case isNarrow:
		return Decision{Allowed: true, Rule: narrow, Exact: narrow.name == t.Name}
	case p.opensInternet(t.Name):
		return Decision{Allowed: true, Rule: Internet()}
	}
	return unlisted(t)
}

func (p *Policy) deniedAddr(a netip.Addr, port uint16) (Rule, bool) {
	r, found := p.deny.find(p.deny.holding(a, 0), port)
	if inner, ok := embedded(a); ok && !found {
		return p.deniedAddr(inner, port)
	}
	return r, found
}

func denied(r Rule) Decision { return Decision{Rule: r, Reason: "denied by a rule"} }

func unlisted(t Target) Decision {
	d := Decision{Reason: "no rule allows it"}
	if !isLocalhost(t.Name) {
		d.Missing = t.Rule()
	}
	return d
}

// index is a set of rules. Few rules can match a given target, so a search
// spells out each of those and asks whether it is present.
type index struct {
	rules     map[place]*Rule
	lengths   []int // of the prefixes, ascending
	bareIsAny bool  // a rule without a port covers every port
}

// place is the hosts and ports of a rule.
type place struct {
	hosts
	port    uint16
	anyPort bool
}

func newIndex(size int) index { return index{rules: make(map[place]*Rule, size)} }

func (x *index) add(r *Rule) {
	x.rules[place{r.hosts, r.port, r.anyPort}] = r
	if i, found := slices.BinarySearch(x.lengths, r.prefix.Bits()); r.prefix.IsValid() && !found {
		x.lengths = slices.Insert(x.lengths, i, r.prefix.Bits())
	}
}

// find returns the rule for the first of candidates that has one covering port.
func (x *index) find(candidates iter.Seq[hosts], port uint16) (Rule, bool) {
	for h := range candidates {
		if r, ok := x.rules[place{hosts: h, port: port}]; ok && port != 0 {
			return *r, true
		}
		if r, ok := x.rules[place{hosts: h}]; ok && (x.bareIsAny || isWeb(port)) {
			return *r, true
		}
		if r, ok := x.rules[place{hosts: h, anyPort: true}]; ok {
			return *r, true
		}
	}
	return Rule{}, false
}

// holding yields the prefixes of at least minBits that hold a, narrowest first.
func (x *index) holding(a netip.Addr, minBits int) iter.Seq[hosts] {
	return func(yield func(hosts) bool) {
		for _, bits := range slices.Backward(x.lengths) {
			p, err := a.Prefix(bits)
			if err == nil && p.IsValid() && bits >= minBits && !yield(hosts{prefix: p}) {
				return
			}
		}
	}
}

// covering yields the patterns that match name, narrowest first.
func covering(name string) iter.Seq[hosts] {
	return func(yield func(hosts) bool) {
		more := yield(hosts{name: name, apex: true}) && yield(hosts{name: name, apex: true, below: true})
		for parent := name; more; {
			_, parent, more = strings.Cut(parent, ".")
			more = more && yield(hosts{name: parent, below: true}) &&
				yield(hosts{name: parent, apex: true, below: true})
		}
	}
}
