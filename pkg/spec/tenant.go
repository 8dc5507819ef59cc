package spec

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
)

const hostOnlyHint = "only the host can, in /etc/aisb/config.toml, a profile or a --policy file"

// admit merges in a tenant's annotations, each as far as its key permits.
func (p *Policy) admit(tenant []setting, h Host, x *expander) error {
	// The mode decides whether a rule may follow, and the host's tmp-size follows from its own limit on memory.
	goesFirst := func(s setting) bool { return s.key.Name == "net" || s.key.Name == "tmp-size" }
	for _, first := range []bool{true, false} {
		for _, s := range tenant {
			if goesFirst(s) != first {
				continue
			}
			var asked Policy
			if err := s.apply(&asked, h); err != nil {
				return err
			}
			if err := x.expand(&asked, p); err != nil {
				return s.wrap(err)
			}
			if err := s.key.admit(p, asked, h); err != nil {
				return s.wrap(err)
			}
			p.Presets = append(p.Presets, asked.Presets...)
		}
	}
	return nil
}

func admitNet(p *Policy, asked Policy, _ Host) error {
	switch {
	case asked.Net == NetFull:
		return errors.New("an annotation may not open the network fully\nhint: " + hostOnlyHint)
	case p.Net == NetNone && asked.Net != NetNone, p.Net == NetDeny && asked.Net == NetAllow:
		return fmt.Errorf("the host has set net to %s, and an annotation may only tighten it", p.Net)
	case asked.Net != NetAllow:
		p.Allow, p.HostPorts = nil, nil
		p.dropPresets("allow")
	}
	p.Net = asked.Net
	return nil
}

func admitAllow(p *Policy, asked Policy, h Host) error {
	for _, r := range asked.Allow {
		if p.Ceiling != nil && len(p.Ceiling) == 0 {
			return fmt.Errorf("%s is beyond the host's ceiling, which is empty", r)
		}
		if err := rule.CheckTenant(r, p.Ceiling, h.Addrs); err != nil {
			return err
		}
		if p.Net == NetFull {
			p.Net = NetAllow
		}
	}
	p.Allow = append(p.Allow, asked.Allow...)
	return nil
}

func admitDeny(p *Policy, asked Policy, _ Host) error {
	p.Deny = append(p.Deny, asked.Deny...)
	return nil
}

// admitProfile has nothing to add: the profile was chosen before any source
// was applied, because the others build on it.
func admitProfile(*Policy, Policy, Host) error { return nil }

// admitAny admits whatever the annotation says.
func admitAny[T any](field func(*Policy) *T) func(*Policy, Policy, Host) error {
	return func(p *Policy, asked Policy, _ Host) error {
		*field(p) = *field(&asked)
		return nil
	}
}

// admitTurningOn admits a switch that withholds something of the host's.
func admitTurningOn(field func(*Policy) *bool) func(*Policy, Policy, Host) error {
	return func(p *Policy, asked Policy, _ Host) error {
		if *field(p) && !*field(&asked) {
			return errors.New("the host has turned this on, and an annotation may not turn it off\n" +
				"hint: " + hostOnlyHint)
		}
		*field(p) = *field(&asked)
		return nil
	}
}

// admitLowering admits a limit that is no higher than the host's, or than the default.
func admitLowering[T cmp.Ordered](field func(*Limits) *T) func(*Policy, Policy, Host) error {
	return func(p *Policy, asked Policy, h Host) error {
		var none T
		defaults := p.defaults(h)
		defaults.CPUs, defaults.TmpSize = float64(h.CPUs), p.TmpSize(h)
		want, most := *field(&asked.Limits), cmp.Or(*field(&p.Limits), *field(&defaults))
		if most != none && want > most {
			return fmt.Errorf("%v is above the host's limit of %v, and an annotation may not raise it\n"+
				"hint: %s", want, most, hostOnlyHint)
		}
		*field(&p.Limits) = want
		return nil
	}
}
