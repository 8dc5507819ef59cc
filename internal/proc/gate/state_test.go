package gate

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
)

// Through any mix of changes, the gate denies what the operator or the policy last denied, and allows no more than they do.
func TestRulesFollowThePolicyAndTheOperator(t *testing.T) {
	hosts := rapid.Custom(func(t *rapid.T) rule.Rule {
		r, err := rule.Parse(rapid.SampledFrom([]string{"a.test", "b.test", "c.test"}).Draw(t, "host"))
		if err != nil {
			t.Fatal(err)
		}
		return r
	})
	lists := rapid.SliceOfDistinct(hosts, rapid.ID)
	rapid.Check(t, func(t *rapid.T) {
		var now, policy netgate.Rules
		var changes netgate.Change
		lastWord := map[rule.Rule]string{}
		operate := func(verb string, change func([]rule.Rule) netgate.Change) func(*rapid.T) {
			return func(t *rapid.T) {
				r := hosts.Draw(t, "rule")
				c := change([]rule.Rule{r})
				now, changes = now.With(c), changes.Then(c)
				if verb != "revoke" || lastWord[r] != "deny" {
					lastWord[r] = verb
				}
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"allow":  operate("allow", func(r []rule.Rule) netgate.Change { return netgate.Change{Rules: netgate.Rules{Allow: r}} }),
			"deny":   operate("deny", func(r []rule.Rule) netgate.Change { return netgate.Change{Rules: netgate.Rules{Deny: r}} }),
			"revoke": operate("revoke", func(r []rule.Rule) netgate.Change { return netgate.Change{Revoke: r} }),
			"edit": func(t *rapid.T) {
				want := netgate.Rules{Allow: lists.Draw(t, "allow"), Deny: lists.Draw(t, "deny")}
				now, changes = reconcile(now, policy, want, changes)
				if missed := want.Without(policy).Without(now).Deny; len(missed) > 0 {
					t.Fatalf("the policy's new deny rules %v are not in force", missed)
				}
				policy = want
			},
			"": func(t *rapid.T) {
				for r, verb := range lastWord {
					if verb == "deny" && !slices.Contains(now.Deny, r) || verb == "revoke" && slices.Contains(now.Allow, r) {
						t.Fatalf("the operator's %s of %s was lost: %v", verb, r, now)
					}
				}
				for _, r := range now.Without(policy).Allow {
					if lastWord[r] == "" {
						t.Fatalf("nobody allows %s", r)
					}
				}
				for _, r := range slices.Concat(now.Without(policy).Deny, policy.Without(now).Allow, policy.Without(now).Deny) {
					if lastWord[r] == "" {
						t.Fatalf("the gate has %v under the policy %v", now, policy)
					}
				}
			},
		})
	})
}
