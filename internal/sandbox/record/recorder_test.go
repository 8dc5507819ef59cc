package record

import (
	"testing"
	"time"

	"github.com/aisb-runtime/aisb-runtime/internal/proc/pid1"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
)

func TestEnding(t *testing.T) {
	signalled := func(status int) *pid1.Exit { return &pid1.Exit{Status: status, Signalled: true} }
	for name, c := range map[string]struct {
		outcome store.Outcome
		exit    *pid1.Exit
		want    Ending
	}{
		"no word":  {want: Ending{ExitStatus: 137, Cause: Killed}},
		"exit 137": {exit: &pid1.Exit{Status: 137}, want: Ending{ExitStatus: 137, Cause: Exited, UsageFrom: "rusage"}},
		"signal":   {exit: signalled(143), want: Ending{ExitStatus: 143, Cause: Signalled, UsageFrom: "rusage"}},
		"timeout": {
			store.Outcome{TimedOut: true, OutOfMemory: 1},
			signalled(137),
			Ending{ExitStatus: 124, Cause: TimedOut, UsageFrom: "rusage"},
		},
		"out of memory": {store.Outcome{OutOfMemory: 1}, nil, Ending{ExitStatus: 137, Cause: OutOfMemory}},
		"a child was out of memory": {
			store.Outcome{OutOfMemory: 1, PeakMemory: 9, CPU: time.Second},
			&pid1.Exit{MaxRSS: 5, CPU: 2 * time.Second},
			Ending{Cause: Exited, PeakMemory: 9, CPUSeconds: 2, UsageFrom: "cgroup"},
		},
	} {
		if got := ending(c.outcome, c.exit, time.Time{}); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
