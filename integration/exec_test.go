package integration

import (
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

func TestExecWaitsForLateOutput(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		id := detach(t, u, "--temp")
		// The reader writes only once the command is gone.
		const late = `exec > >(text=$(cat); while kill -0 $$ 2>/dev/null; do :; done; sleep 0.1; echo "$text")
			echo passed`
		u.Run("exec", id, "bash", "-c", late).OK().Prints("passed\n")
		// A process that stays, and keeps the output open, does not hold exec for ever.
		u.Run("exec", id, "sh", "-c", "sleep 600 & echo left").OK().Prints("left\n")
	})
}

func TestExecTimeoutNeedsNoClient(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		id := detach(t, u, "--temp")
		awaitNone := func(command string) {
			t.Helper()
			lab.Eventually(t, command+" to end", func() bool { return len(lab.Running(t, command)) == 0 })
		}
		for _, sig := range []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP} {
			client := u.Start("exec", "--timeout", "2", id, "sh", "-c", "sleep $((600+1)) & echo ready; wait")
			client.Await("ready")
			client.Signal(sig)
			awaitNone("aisb-runtime timer")
			awaitNone("sleep 601")
			if sig == syscall.SIGSTOP {
				client.Signal(syscall.SIGCONT)
				client.Wait().Exits(timedOut)
			}
		}
		detached := u.Start("exec", "--detach", "--timeout", "0.5", id, "sleep", "602")
		detached.Wait().OK() // its output ends when the command does

		// Without its timer, a command does not run on.
		client := u.Start("exec", "--timeout", "1h", id, "sh", "-c", idle)
		client.Await("ready")
		lab.Check(t, syscall.Kill(lab.Running(t, "aisb-runtime timer")[0], syscall.SIGKILL))
		client.Wait().Exits(execError).Says("the process that timed it has died")
		awaitNone("sleep 600")

		u.Run("exec", "--timeout", "1h", "--cwd", "/missing", id, "true").Exits(execError)
		awaitNone("aisb-runtime timer")
	})
}

func TestExecTimeoutStillSendsThePidfd(t *testing.T) {
	u := lab.AsRoot(t)
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: u.Path("socket")})
	lab.Check(t, err)
	defer listener.Close()
	u.Run("exec", "--timeout", "1h", "--pidfd-socket", "socket", detach(t, u, "--temp"), "true").OK()
	conn, err := listener.AcceptUnix()
	lab.Check(t, err)
	defer conn.Close()
	name, control := make([]byte, 16), make([]byte, syscall.CmsgSpace(4))
	n, controlLen, _, _, err := conn.ReadMsgUnix(name, control)
	lab.Check(t, err)
	if string(name[:n]) != "setns" || controlLen == 0 {
		t.Errorf("got %q with %d bytes of descriptors", name[:n], controlLen)
	}
}

func TestExecAtTheProcessLimit(t *testing.T) {
	u := lab.AsRoot(t)
	running(t, u, "bundle")
	// With --ignore-paused it is libcontainer that starts the exec, and not PID 1.
	for id, way := range map[string][]string{
		detach(t, u, "--temp"): nil, detach(t, u, "--temp"): {"--ignore-paused"}, "bundle": nil,
	} {
		cgroups := u.Read(fmt.Sprintf("/proc/%d/cgroup", stateOf(u, id).Pid))
		_, rest, _ := strings.Cut(cgroups, ":pids:")
		dir := "/sys/fs/cgroup/pids"
		if rest == "" {
			dir, rest = "/sys/fs/cgroup", strings.TrimPrefix(cgroups, "0::")
		}
		dir += strings.Fields(rest)[0]
		// Each step of a start needs more threads, so each is the first to fail at some limit.
		var ran, refused int
		for try, limit := 0, 1; ran < 3 && try < 200; try, limit = try+1, limit+1 {
			if refused == 0 { // on cgroup v1, a process may have all its threads before it joins
				ran, limit = 0, 1
			}
			lab.Check(t, os.WriteFile(dir+"/pids.max", fmt.Append(nil, limit), 0))
			for _, flags := range [][]string{{"exec"}, {"exec", "--tty"}} {
				r := u.Run(slices.Concat(flags, way, []string{id, "echo", "ran"})...)
				if r.Status == 0 {
					ran++
					r.Prints("ran\n")
					continue
				}
				refused++
				oneError(t, r.Exits(execError).Says("process limit", "--pids"))
			}
		}
		if refused == 0 || ran < 3 {
			t.Errorf("in %s, %d were refused and %d ran", id, refused, ran)
		}
	}
}

func TestKillingEverythingSparesAWaitingSandbox(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		id := detach(t, u, "--temp")
		bystander := u.Start("exec", id, "sh", "-c", "trap '' TERM; "+idle)
		bystander.Await("ready")
		u.Run("exec", id, "bash", "-c", "echo work >answer; kill -TERM -1; kill -9 -1").OK()
		bystander.Wait().Exits(killed)
		u.Run("exec", id, "cat", "answer").OK().Prints("work\n")
		u.Run("kill", id).OK()
		awaitStop(t, u, id)
	})
}

func TestExecSignalsTheWholeJob(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		id := detach(t, u)
		for _, sig := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
			p := u.Start("exec", id, "bash", "-c", "sh -c '"+idle+"'; echo goes on")
			p.Await("ready")
			p.Signal(sig)
			p.Wait().Exits(128 + int(sig)).Omits("goes on")
			lab.Eventually(t, "the child to end", func() bool { return u.Run("exec", id, "pgrep", "sleep").Status == 1 })
		}
		u.Run("exec", "--cwd", "nope", id, "true").Exits(execError).Says("nope", "--cwd").Omits("config.json")
	})
}

func TestExecNamesTheSandboxesTimeout(t *testing.T) {
	u := lab.AsUser(t)
	id := detach(t, u, "--timeout", "4")
	u.Run("exec", id, "sleep", "600").Exits(timedOut).Says("timeout of 4s ended the sandbox")
	awaitStop(t, u, id)
	u.Run("exec", id, "true").Exits(execError).Says("its timeout")
}

func TestDetachedSandboxHoldsNothingOfTheCallers(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		for range 3 {
			u.Sh(`flock lock aisb-runtime sandbox -d --temp --name box >/dev/null; flock -n lock echo free
				aisb-runtime wait box & sleep .2; aisb-runtime delete -f box; wait $!; echo $?`).Prints("free\n137\n")
		}
	})
}

func TestExecTimeoutEndsItsOwnDaemons(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		const daemon = "(env -i setsid sleep $((600+%d)) >/dev/null 2>&1 &); "
		id := detach(t, u, "--temp")
		u.Run("exec", "--timeout", "1h", id, "sh", "-c", fmt.Sprintf(daemon, 1)).OK()
		// With --ignore-paused it is libcontainer that starts the exec, and not PID 1.
		for _, way := range []string{"--ignore-paused=false", "--ignore-paused"} {
			client := u.Start("exec", way, "--timeout", "2", id, "sh", "-c", fmt.Sprintf(daemon, 2)+idle)
			lab.Eventually(t, "the daemon", func() bool { return len(lab.Running(t, "sleep 602")) == 1 })
			client.Wait().Exits(timedOut)
			if own, other := lab.Running(t, "sleep 602"), lab.Running(t, "sleep 601"); len(own) != 0 || len(other) != 1 {
				t.Errorf("%s: left are its daemons %v, and the other command's %v", way, own, other)
			}
		}
	})
}

func TestExecTakesVariablesFromAFile(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		id := detach(t, u)
		u.Sh(`printf 'A=first\0B=two\nlines\0A=last\0C=file\0' | ` +
			"aisb-runtime exec --environ /dev/stdin --env C=flag " + id + " printenv A B C").
			OK().Prints("last\ntwo\nlines\nflag\n")

		for _, bad := range []string{"A=hush\nB=b\n", "hush\x00", "=hush\x00", "\xff\xfeA\x00=\x00hush\x00"} {
			u.Run("exec", "--environ", u.Write("variables", bad), id, "true").Exits(execError).
				Says("entry 1", "env -0").Omits("hush")
		}
		u.Run("exec", "--environ", "/dev/zero", id, "true").Exits(execError).Says("larger than the limit")
	})
}
