package rule

import (
	"maps"
	"slices"
)

// Undecided reports whether nothing speaks against a connection but the lack of a rule,
// so that the user may be asked about it.
func (d Decision) Undecided() bool { return d.Missing != Rule{} && !d.guarded }

// Propose returns the rule that would decide a connection to t, as an allow rule or as a deny rule.
// It leaves alone the ports that have rules, whose paths or connections it would otherwise decide too.
func (p *Policy) Propose(t Target) Rule {
	r := t.Rule()
	if t.Name != "" && p.Lookup(t.Name).Allowed {
		r.port = t.Port
	}
	return r
}

// With returns p with a rule that [Policy.Propose] gave. Its cost grows with the lists.
func (p *Policy) With(allow Rule) *Policy {
	with := *p
	with.allow = newIndex(len(p.allow.rules) + 1)
	maps.Copy(with.allow.rules, p.allow.rules)
	with.allow.lengths = slices.Clone(p.allow.lengths)
	with.allow.add(&allow)
	return &with
}
