package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// helperOf returns the pid of one of the runtime's own processes.
func helperOf(t testing.TB, verb, id string) int {
	t.Helper()
	pids := lab.Running(t, "aisb-runtime "+verb+" "+id)
	if len(pids) != 1 {
		t.Fatalf("%s of %s is %v", verb, id, pids)
	}
	return pids[0]
}

func TestGateIsConfined(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		background(t, u, "box", "--allow", "a.test")
		u.Run("exec", "box", "curl", "-sS", "http://a.test").OK().Prints(lab.Hello("a.test"))
		checkConfined(t, "box")
	})
}

// checkConfined checks every thread of a container's gate.
func checkConfined(t *testing.T, id string) {
	t.Helper()
	// The monitor is the control: it keeps what the gate gives up.
	for verb, want := range map[string]bool{"gate serve": true, "monitor": false} {
		threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*", helperOf(t, verb, id)))
		lab.Check(t, err)
		for _, thread := range threads {
			status, err := os.ReadFile(thread + "/status")
			lab.Check(t, err)
			has := func(line string) bool { return strings.Contains(string(status), "\n"+line) }
			root, _ := os.ReadDir(thread + "/root") // a removed directory may not even list
			confined := len(root) == 0 && has("CapPrm:\t0000000000000000") && has("CapBnd:\t0000000000000000") &&
				has("NoNewPrivs:\t1") && has("Seccomp:\t2") && !has("Uid:\t0\t") && !has("Groups:\t0 ")
			if confined != want {
				t.Errorf("%s: confined is %v, with %d files and the status\n%s", verb, confined, len(root), status)
			}
		}
	}
}

func TestNothingRunsUnwatched(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		sandbox := u.Start(lab.SandboxArgs(idle, "--name", "foreground")...)
		sandbox.Await("ready")
		lab.Check(t, syscall.Kill(helperOf(t, "monitor", "foreground"), syscall.SIGKILL))
		sandbox.Wait().Exits(killed).Says("monitor")

		created := create(t, u, "created", u.Bundle("echo ran"))
		lab.Check(t, syscall.Kill(helperOf(t, "monitor", "created"), syscall.SIGKILL))
		lab.Eventually(t, "the gate to follow the monitor",
			func() bool { return len(lab.Running(t, "gate serve created")) == 0 })
		oneError(t, u.Run("start", "created").Fails().Says("monitor"))
		awaitStop(t, u, "created")
		oneError(t, u.Run("start", "created").Fails().Says("monitor"))
		u.Run("delete", "created").OK().Says("monitor died")
		created.Wait().Prints("")

		// A detached container stops too, and the next run ends its run.
		healthy, id := detach(t, u), detach(t, u, "--temp", "--net", "none")
		lab.Check(t, syscall.Kill(helperOf(t, "monitor", id), syscall.SIGKILL))
		awaitStop(t, u, id)
		u.Sh("ls " + scratchDir).Shows(id)
		u.Sandbox("true").OK()
		u.Sh("ls " + scratchDir + " | grep -v " + healthy).Prints("")
		u.Run("inspect", id).OK().Shows("monitor died")
		u.Run("exec", healthy, "echo", "alive").OK().Prints("alive\n")
	})
}
