package node

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/gatelog"
)

const (
	// gatherFor lets the refusals of one command share an Event.
	gatherFor = time.Second
	// repeatAfter is how long a refusal that was told of is only counted.
	repeatAfter = 10 * time.Minute
	maxKinds    = 64
	// maxListed bounds the refusals and the rules in a message, and leaves room for the annotation.
	maxListed = 600
	maxLine   = 280
)

// refusals groups what a pod was refused. The pod chooses the names, so their number is bounded.
type refusals struct {
	kinds []*refusal
	// others counts those for which there was no room.
	others int
	// since is when the oldest that is due was noted.
	since time.Time
}

type refusal struct {
	what, rule string
	count      int
	told       time.Time
}

func (k *refusal) isDue(now time.Time) bool { return k.count > 0 && now.Sub(k.told) >= repeatAfter }

func (r *refusals) add(e gatelog.Entry, now time.Time) {
	rule, isAllow := strings.CutPrefix(e.Fix, "--allow ")
	if !isAllow || len(rule) > maxLine { // no annotation can ask for any other fix
		rule = ""
	}
	e.Fix = ""
	what := e.Sentence()
	if len(what) > maxLine {
		what = what[:maxLine] + "..."
	}
	i := slices.IndexFunc(r.kinds, func(k *refusal) bool { return k.what == what })
	if i < 0 && len(r.kinds) == maxKinds {
		r.kinds = slices.DeleteFunc(r.kinds, func(k *refusal) bool { return k.count == 0 })
	}
	switch {
	case i >= 0:
		r.kinds[i].count++
	case len(r.kinds) < maxKinds:
		r.kinds = append(r.kinds, &refusal{what: what, rule: strings.Trim(rule, "'"), count: 1})
	default:
		r.others++
	}
	r.isDue(now) // starts the time for gathering
}

// isDue reports whether there is something to tell, and notes since when.
func (r *refusals) isDue(now time.Time) bool {
	if r.others == 0 && !slices.ContainsFunc(r.kinds, func(k *refusal) bool { return k.isDue(now) }) {
		return false
	}
	r.since = cmp.Or(r.since, now)
	return now.Sub(r.since) >= gatherFor
}

// tell returns the message about all that is due, for a pod with some annotations, and marks that as told.
func (r *refusals) tell(annotations map[string]string, now time.Time) string {
	var listed, rules []string
	size := 0
	for _, k := range r.kinds {
		if !k.isDue(now) {
			continue
		}
		size += len(k.what) + len(k.rule) + len(" (100000 times); , ")
		if size > maxListed && len(listed) > 0 {
			r.others += k.count
			k.count = 0 // it was not named, so its next refusal is due at once
			continue
		}
		listed = append(listed, k.what+times(k.count))
		if k.rule != "" && !slices.Contains(rules, k.rule) {
			rules = append(rules, k.rule)
		}
		k.count, k.told = 0, now
	}
	if r.others > 0 {
		listed = append(listed, fmt.Sprintf("%d more, which the node agent's log has", r.others))
	}
	r.others, r.since = 0, time.Time{}
	return "Refused " + strings.Join(listed, "; ") + ". " + advice(rules, annotations)
}

func times(n int) string {
	if n == 1 {
		return ""
	}
	return fmt.Sprintf(" (%d times)", n)
}

// advice gives the annotation that adds some rules to those that a pod has.
func advice(rules []string, annotations map[string]string) string {
	if len(rules) == 0 {
		return "No aisb.allow annotation would admit this."
	}
	verb := "set"
	switch has := strings.Trim(strings.ReplaceAll(annotations["aisb.allow"], "\n", ","), ", "); {
	case len(has) > maxLine:
		verb = "add to"
	case has != "":
		rules = append([]string{has}, rules...)
	}
	if strings.EqualFold(annotations["aisb.net"], "deny") {
		verb = "remove aisb.net and " + verb
	}
	return fmt.Sprintf("If the node's policy permits, %s the annotation aisb.allow: %q. "+
		"A name that it does not permit cuts the pod's network until it is removed", verb, strings.Join(rules, ", "))
}
