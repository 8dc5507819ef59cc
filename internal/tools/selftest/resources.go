package selftest

import (
	"strings"

	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/internal/tools/probe"
)

// cpuCheck runs alone: on a small machine the other checks would starve it as a limit does.
const cpuCheck = "resources/cpu"

func resourceChecks() []check {
	return []check{
		{"resources/memory", "use twice the memory limit", endsWith(128+9, "--memory 48m", "allocate")},
		{"resources/processes", "start twice the process limit", attempt("--pids 50", "fork")},
		{cpuCheck, "use twice the CPU limit", attempt("--cpus 0.1", "spin")},
		{"resources/time", "run past the timeout", outlastTimeout},
		{"resources/tmp", "write past the size of /tmp", attempt("--tmp-size 4m", "fill")},
		{"resources/disk", "write past the disk quota", attempt("--temp --disk 4m", "fill", ".")},
	}
}

// outlastTimeout leaves a busy machine time to enforce it, and does not make the control wait as long.
func outlastTimeout(t *trial) (bool, error) {
	return endsWith(store.StatusTimedOut, "--timeout 0.3", "sleep", t.either("10s", "1s"))(t)
}

// endsWith is attempt for a probe that a limit ends, with a status, before it can say more.
func endsWith(status int, flags string, args ...string) func(*trial) (bool, error) {
	return func(t *trial) (bool, error) {
		r := t.run(t.probe(flags, args...))
		if r.status == status && !strings.Contains(r.stdout, probe.Did) {
			return false, nil
		}
		return t.verdict(r)
	}
}
