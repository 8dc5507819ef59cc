package netgate

import (
	"slices"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/gatelog"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
)

// Rules are the two lists that a gate decides by.
type Rules struct {
	Allow []rule.Rule `json:"allow,omitempty"`
	Deny  []rule.Rule `json:"deny,omitempty"`
}

// Change adds rules to a running gate, and cuts the open connections that they
// refuse. An allow rule takes the place of the same deny rule; otherwise deny
// wins. It returns the rules now in force and the number of connections cut.
func (g *Gate) Change(add Rules) (now Rules, cut int, err error) {
	g.changing.Lock()
	defer g.changing.Unlock()
	if len(add.Allow)+len(add.Deny) == 0 {
		return g.rules, 0, nil
	}
	if g.inspector == nil && slices.ContainsFunc(slices.Concat(add.Allow, add.Deny), rule.Rule.Narrow) {
		return g.rules, 0, errNoInspector
	}
	kept := slices.DeleteFunc(slices.Clone(g.rules.Deny), func(r rule.Rule) bool { return slices.Contains(add.Allow, r) })
	g.rules = Rules{g.extend(g.rules.Allow, add.Allow, gatelog.Allow), g.extend(kept, add.Deny, gatelog.Deny)}
	g.policy.Store(rule.NewPolicy(g.rules.Allow, g.rules.Deny))
	for _, f := range g.flows.all() {
		if f.review() {
			cut++
		}
	}
	return g.rules, cut, nil
}

// extend returns list with the added rules, and logs each.
func (g *Gate) extend(list, added []rule.Rule, verdict gatelog.Verdict) []rule.Rule {
	list = slices.Clip(list)
	for _, r := range added {
		e := gatelog.New(gatelog.Control, "", 0)
		e.Verdict, e.Rule, e.Reason = verdict, r.String(), "added from the host"
		g.record(e)
		if !slices.Contains(list, r) {
			list = append(list, r)
		}
	}
	return list
}
