package spec

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
)

// shortestCopied is the least length of a value whose copies are replaced. A shorter one occurs by chance.
const shortestCopied = 8

// admitSecret keeps a tenant's secrets apart from the host's, whose values must never go where a tenant says.
func admitSecret(p *Policy, asked Policy, _ Host) error {
	for _, own := range asked.Secrets {
		if slices.ContainsFunc(p.Secrets, func(s rule.Secret) bool { return s.Name == own.Name || s.To.Same(own.To) }) {
			return fmt.Errorf("the host keeps a secret named %s, or one for the same server\n"+
				"hint: drop the annotation to use the host's, or rename the variable", own.Name)
		}
	}
	p.OwnSecrets = unique(append(p.OwnSecrets, asked.Secrets...))
	return nil
}

// takeOwnSecrets notes the values of the variables that the container's own secrets name.
func (plan *Plan) takeOwnSecrets(Host) error {
	n := &plan.Network
	if len(n.OwnSecrets) > 0 {
		n.OwnValues = map[string]string{}
	}
	for _, s := range n.OwnSecrets {
		value := strings.TrimSpace(Getenv(plan.Spec.Process.Env, s.Name))
		switch {
		case strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r == 0x7f }):
			return fmt.Errorf("the secret %s holds a line break or a control character, which no header can carry", s.Name)
		case value != "":
			n.OwnValues[s.Name] = value
		case plan.Spec.Annotations["io.kubernetes.cri.container-type"] == "sandbox":
		case plan.Policy.Pod != nil || joinsNetwork(plan.Spec): // another container may have it
			plan.warn("aisb.secret names %s, which is no variable of this container's", s.Name)
		default:
			return fmt.Errorf("aisb.secret names %s, which is no variable of this container's\n"+
				"hint: pass it, as with --env %[1]s; an annotation cannot name a secret of the host's", s.Name)
		}
	}
	return nil
}

// Conceal returns texts with stand-ins in the place of the container's own secrets, whose
// values are in env. Kubernetes copies a value wherever $(NAME) is written.
func (n Network) Conceal(texts, env []string) []string {
	standIns := map[string]string{} // by value
	for _, name := range slices.Sorted(maps.Keys(n.OwnStandIns)) {
		if value := strings.TrimSpace(Getenv(env, name)); len(value) >= shortestCopied {
			standIns[value] = n.OwnStandIns[name]
		}
	}
	texts = slices.Clone(texts)
	// One secret may hold another, as a URL holds a password, so the longer goes first.
	for _, value := range slices.SortedFunc(maps.Keys(standIns), func(a, b string) int { return len(b) - len(a) }) {
		for i := range texts {
			texts[i] = strings.ReplaceAll(texts[i], value, standIns[value])
		}
	}
	return texts
}
