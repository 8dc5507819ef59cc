package netgate

import (
	"errors"
	"fmt"
	"slices"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/gatelog"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
)

// Rules are the two lists that a gate decides by.
type Rules struct {
	Allow []rule.Rule `json:"allow,omitempty"`
	Deny  []rule.Rule `json:"deny,omitempty"`
}

// Change is a change to the rules of a running gate.
type Change struct {
	// Rules are added. An allow rule takes the place of the same deny rule; otherwise deny wins.
	Rules
	// Revoke are allow rules to take away.
	Revoke []rule.Rule `json:"revoke,omitempty"`
	// Replace says that Rules take the place of all others. A gate with no
	// inspector then refuses the hosts of a method or path rule.
	Replace bool `json:"replace,omitempty"`
}

// IsEmpty reports whether c changes nothing.
func (c Change) IsEmpty() bool { return !c.Replace && c.Len()+len(c.Revoke) == 0 }

// Then returns the one change that has the effect of c and then next. Neither may be a replacement.
func (c Change) Then(next Change) Change {
	return Change{Rules: c.With(next), Revoke: extend(without(c.Revoke, next.Allow), next.Revoke)}
}

// Change changes the rules, cuts the open connections that they then refuse, and ends the questions they decide.
// It returns the rules now in force and the number of connections cut.
func (g *Gate) Change(c Change) (now Rules, cut int, err error) {
	g.changing.Lock()
	defer g.changing.Unlock()
	if c.IsEmpty() {
		return g.rules, 0, nil
	}
	if err := g.checkChange(c); err != nil {
		return g.rules, 0, err
	}
	if c.Replace {
		g.recordReplacement(c.Rules)
	} else {
		g.recordChange(c.Allow, gatelog.Allow, "added from the host")
		g.recordChange(c.Deny, gatelog.Deny, "added from the host")
		g.recordChange(c.Revoke, gatelog.Deny, "revoked from the host")
	}
	g.rules = g.rules.With(c)
	g.policy.Store(rule.NewPolicy(g.rules.Allow, g.rules.Deny))
	g.reviewQuestions()
	for _, f := range g.flows.all() {
		if f.review() {
			cut++
		}
	}
	return g.rules, cut, nil
}

func (g *Gate) checkChange(c Change) error {
	if g.inspector == nil && !c.Replace && slices.ContainsFunc(slices.Concat(c.Allow, c.Deny), rule.Rule.Narrow) {
		return errNoInspector
	}
	if slices.Contains(c.Deny, rule.Internet()) {
		return errors.New("@internet cannot be denied\nhint: take it away with gate revoke")
	}
	for _, r := range c.Revoke {
		if !slices.Contains(g.rules.Allow, r) {
			return fmt.Errorf("there is no allow rule %s to revoke\n"+
				"hint: inspect lists the rules; to refuse a part of one, use gate deny", r)
		}
	}
	return nil
}

func (g *Gate) recordChange(rules []rule.Rule, verdict gatelog.Verdict, reason string) {
	for _, r := range rules {
		e := gatelog.New(gatelog.Control, "", 0)
		e.Verdict, e.Rule, e.Reason = verdict, r.String(), reason
		g.record(e)
	}
}

// recordReplacement logs how the rules differ from those that are to take their place.
func (g *Gate) recordReplacement(next Rules) {
	added, removed := next.Without(g.rules), g.rules.Without(next)
	g.recordChange(added.Allow, gatelog.Allow, "added by the policy")
	g.recordChange(added.Deny, gatelog.Deny, "added by the policy")
	g.recordChange(removed.Allow, gatelog.Deny, "no longer allowed by the policy")
	g.recordChange(removed.Deny, gatelog.Allow, "no longer denied by the policy")
}

// With returns the rules that are in force after [Gate.Change] has changed r.
func (r Rules) With(c Change) Rules {
	if c.Replace {
		return c.Rules
	}
	return Rules{extend(without(r.Allow, c.Revoke), c.Allow), extend(without(r.Deny, c.Allow), c.Deny)}
}

// Without returns the rules of r that other lacks.
func (r Rules) Without(other Rules) Rules {
	return Rules{without(r.Allow, other.Allow), without(r.Deny, other.Deny)}
}

// Len counts the rules.
func (r Rules) Len() int { return len(r.Allow) + len(r.Deny) }

// Same reports whether r and other have the same rules, in any order.
func (r Rules) Same(other Rules) bool { return r.Without(other).Len()+other.Without(r).Len() == 0 }

func without(list, removed []rule.Rule) []rule.Rule {
	return slices.DeleteFunc(slices.Clone(list), func(r rule.Rule) bool { return slices.Contains(removed, r) })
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
