package node

import (
	"fmt"
	"slices"
	"time"

	"github.com/aisb-runtime/aisb-runtime/internal/podsync"
)

// The states of a pod, as the metrics name them.
const (
	stateCurrent = "current"
	stateStale   = "stale"
	stateCut     = "cut"
	stateEnded   = "ended"
)

func stateOf(s podsync.Status) string {
	switch {
	case !s.Running:
		return stateEnded
	case s.Cut:
		return stateCut
	case s.Problem != "":
		return stateStale
	}
	return stateCurrent
}

// tellStatus sends an Event for each part of a pod's status that is new. What the limits hold back stays new.
func (r *reporter) tellStatus(t *tracked, now time.Time) {
	tell := func(e event) bool {
		allowed := allowBoth(now, t.noticeEvents, r.noticeEvents)
		if allowed {
			e.about = t.object
			r.events.add(e)
			r.unsaved = true
		}
		return allowed
	}
	s := t.status
	if s.Running && s.Problem != t.Problem && tell(problemEvent(s)) {
		t.Problem = s.Problem
	}
	if ended := missingFrom(t.TimedOut, s.TimedOut); len(ended) > 0 && tell(timeoutEvent(t.annotations)) {
		r.metrics.timeouts.WithLabelValues(t.Namespace).Add(float64(len(ended)))
		t.TimedOut = s.TimedOut
	}
	if fresh := missingFrom(t.Warnings, s.Warnings); len(fresh) > 0 &&
		tell(event{reason: "RuntimeWarning", message: fresh[0]}) {
		t.Warnings = append(t.Warnings, fresh[0])
	}
}

func missingFrom(told, all []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(item string) bool { return slices.Contains(told, item) })
}

func problemEvent(s podsync.Status) event {
	const fix = "\nhint: undo the change, or delete the pod and create it again"
	switch stateOf(s) {
	case stateCut:
		return event{reason: "NetworkCut", message: s.Problem + fix}
	case stateStale:
		return event{reason: "PolicyNotApplied", message: s.Problem + fix}
	}
	return event{reason: "PolicyApplied", message: "The pod has its present policy again", normal: true}
}

func timeoutEvent(annotations map[string]string) event {
	message := "A container ran out of time, and was stopped. The limit is the node's, which no annotation can raise"
	if limit, own := annotations["aisb.timeout"]; own {
		message = fmt.Sprintf("A container ran out of time, and was stopped. If the node's policy permits, "+
			"raise the annotation aisb.timeout: %q", limit)
	}
	return event{reason: "TimedOut", message: message}
}
