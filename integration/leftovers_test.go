package integration

import (
	"strings"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

func TestWhatReadsTheCommandsOutputMayFinish(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		for _, script := range []string{
			"seq 200000 | tee >(gzip | gunzip >log) >/dev/null",
			"exec > >(sleep 0.3; tee log >/dev/null); seq 200000 | tail -1",
			"exec > >(tee log >/dev/null); sleep 1000 & seq 200000",
			// It is busy for longer than a job that reads no pipe may be.
			"echo 200000 > >(read n; while ((SECONDS < 4)); do :; done; echo $n >log)",
		} {
			r := u.Run("sandbox", "--net", "none", "--", "bash", "-c", script+"; exit 3").Exits(3)
			if strings.Contains(r.Stderr, "killed") {
				t.Errorf("%s: %s", script, r.Stderr)
			}
			u.Sh("tail -1 log; : >log").Prints("200000\n")
		}
	})
}

func TestAJobThatIsKilledAtWorkIsNamed(t *testing.T) {
	u := lab.AsUser(t)
	u.Sandbox("cp /usr/bin/yes /tmp/$(printf 'y\\033s'); /tmp/y?s >/dev/null &").OK().Says("y?s was still at work", "wait")
	for _, idle := range []string{"sleep 1000 &", "sleep 1000 | cat &", "setsid yes >/dev/null &"} {
		if r := u.Sandbox(idle).OK(); strings.Contains(r.Stderr, "killed") {
			t.Errorf("%s: %s", idle, r.Stderr)
		}
	}
}

func TestAJobWaitsForASlowReader(t *testing.T) {
	const slow = "aisb-runtime sandbox -- bash -c 'exec > >(tee log); seq 22000' | { sleep 3; wc -l; }"
	lab.AsUser(t).Sh(slow).OK().Prints("22000\n").Omits("killed")
}

func TestASignalEndsTheWaitForAJob(t *testing.T) {
	const job = "exec > >(while kill -0 $$ 2>/dev/null; do :; done; echo ready >&2; while :; do :; done)"
	u := lab.AsUser(t)
	term := u.Terminal("bash", "-c", "trap : INT; aisb-runtime sandbox -- bash -c '"+job+"'; echo status $?")
	term.Await("ready")
	term.Type("\x03")
	term.Await("was still at work")
	term.Await("status 130")
}
