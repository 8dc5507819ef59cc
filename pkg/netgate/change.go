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
	g.recordAdded(add.Allow, gatelog.Allow)
	g.recordAdded(add.Deny, gatelog.Deny)
	g.rules = g.rules.With(add)
	g.policy.Store(rule.NewPolicy(g.rules.Allow, g.rules.Deny))
	for _, f := range g.flows.all() {
		if f.review() {
			cut++
		}
	}
	return g.rules, cut, nil
}

func (g *Gate) recordAdded(added []rule.Rule, verdict gatelog.Verdict) {
	for _, r := range added {
		e := gatelog.New(gatelog.Control, "", 0)
		e.Verdict, e.Rule, e.Reason = verdict, r.String(), "added from the host"
		g.record(e)
	}
}

// With returns the rules that are in force after [Gate.Change] has added some to r.
func (r Rules) With(add Rules) Rules {
	kept := slices.DeleteFunc(slices.Clone(r.Deny), func(d rule.Rule) bool { return slices.Contains(add.Allow, d) })
	return Rules{extend(r.Allow, add.Allow), extend(kept, add.Deny)}
}

func extend(list, added []rule.Rule) []rule.Rule {
	list = slices.Clip(list)
	for _, r := range added {
		if !slices.Contains(list, r) {
			list = append(list, r)
		}
	}
	return list
}
