package netgate

import (
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/gatelog"
)

// Then returns the one change that has the effect of c and then next. Neither may be a replacement.
func (c Change) Then(next Change) Change {
	return Change{Rules: c.With(next), Revoke: extend(without(c.Revoke, next.Allow), next.Revoke)}
}

// Without returns the rules of r that other lacks.
func (r Rules) Without(other Rules) Rules {
	return Rules{without(r.Allow, other.Allow), without(r.Deny, other.Deny)}
}

// Len counts the rules.
func (r Rules) Len() int { return len(r.Allow) + len(r.Deny) }

// Same reports whether r and other have the same rules, in any order.
func (r Rules) Same(other Rules) bool { return r.Without(other).Len()+other.Without(r).Len() == 0 }

// recordReplacement logs how the rules differ from those that are to take their place.
func (g *Gate) recordReplacement(next Rules) {
	added, removed := next.Without(g.rules), g.rules.Without(next)
	g.recordChange(added.Allow, gatelog.Allow, "added by the policy")
	g.recordChange(added.Deny, gatelog.Deny, "added by the policy")
	g.recordChange(removed.Allow, gatelog.Deny, "no longer allowed by the policy")
	g.recordChange(removed.Deny, gatelog.Allow, "no longer denied by the policy")
}
