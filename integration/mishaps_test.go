package integration

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

func TestLostOutputIsAFailure(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u.Sh("aisb-runtime sandbox -- echo hi >/dev/full").Exits(ownError).Says("output was lost", "no space")
		u.Sh("aisb-runtime sandbox -- yes | head -n 1").OK().Prints("y\n").Omits("lost")
	})
}

func TestReaderThatStallsHoldsNothing(t *testing.T) {
	u := lab.AsRoot(t)
	lab.Check(t, syscall.Mkfifo(u.Path("fifo"), 0o600))
	p := lab.Start(t, u.Command("sh", "-c",
		"exec aisb-runtime sandbox --name box --timeout 1 -- sh -c 'touch ran; yes' 1<>fifo"))
	lab.Eventually(t, "the sandbox to be deleted",
		func() bool { return u.Exists("ran") && u.Run("list", "-q").Stdout == "" })
	lab.Eventually(t, "the runtime to heed TERM", func() bool {
		_ = syscall.Kill(p.Pid(), syscall.SIGTERM) // it may be gone
		return len(lab.Running(t, "--name box")) == 0
	})
	p.Wait().Fails()
}

func TestStopReachesACommandWithoutATerminal(t *testing.T) {
	u := lab.AsRoot(t)
	p := u.Start(lab.SandboxArgs("echo ready; exec sleep 601")...)
	p.Await("ready")
	stopped := func(want int) func() bool {
		return func() (ok bool) {
			n := 0
			for _, pid := range lab.Running(t, "sleep 601") { // the runtime and the command
				if status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)); strings.Contains(string(status),
					"T (stopped)") {
					n++
				}
			}
			return n == want
		}
	}
	p.Signal(syscall.SIGTSTP)
	lab.Eventually(t, "both to stop", stopped(2))
	p.Signal(syscall.SIGCONT)
	lab.Eventually(t, "both to go on", stopped(0))
	p.Signal(syscall.SIGTERM)
	p.Wait().Exits(128 + int(syscall.SIGTERM))
}

func TestUnreachableHostIsExplained(t *testing.T) {
	u := lab.AsRoot(t)
	u.Sandbox("curl -s a.test:81; curl -s a.test", "--allow", "a.test:*").OK().
		Says("a.test port 81 is allowed, but was not reached").Omits("port 80")
}

func TestPolicyBehindLinksInTheProjectIsRefused(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u.Sh("mkdir -p v1 ~/.config/aisb && touch v1/c.toml && ln -s v1 current && ln -s $PWD/current/c.toml ~/.config/aisb/config.toml").OK()
		oneError(t, u.Sandbox("echo ran").Exits(ownError).Says("current"))
		u.Sh("ln -sf $PWD/v1/c.toml ~/.config/aisb/config.toml").OK()
		u.Sandbox("echo ran; echo 'net = \"full\"' >v1/c.toml").Fails().Prints("ran\n")

		u.Sh("ln -s $PWD/missing ~/.pi").OK()
		oneError(t, u.Sandbox("echo ran").Exits(ownError).Says("missing"))
	})
}

func TestOneIDInTwoStores(t *testing.T) {
	u := lab.AsRoot(t)
	first := u.Start(lab.SandboxArgs("getent hosts first.test; "+idle, "--name", "box")...)
	first.Await("ready")
	u.Sandbox("sleep 600", "--name", "box", "--root", u.Path("../other"), "--timeout", "0.2").Exits(timedOut).
		Omits("first.test")
	first.Signal(syscall.SIGTERM)
	first.Wait().Exits(128 + int(syscall.SIGTERM)).Says("first.test")
}

func TestAnotherUsersStateIsNotTrusted(t *testing.T) {
	u, root := lab.AsUser(t), lab.AsRoot(t)
	store := u.Path("store")
	container := u.Start("--root", store, "create", "--bundle", u.Bundle(idle), "box")
	container.Exited().OK()
	oneError(t, root.Run("--root", store, "delete", "--force", "box").Fails().Says("another user"))
	u.Run("--root", store, "delete", "--force", "box").OK()
	container.Wait()
}

func TestHookMayAskForTheState(t *testing.T) {
	u := lab.AsRoot(t)
	ask := []specs.Hook{{Path: "/bin/sh", Args: []string{"sh", "-c", lab.Runtime + " state box; true"}}}
	bundle := u.Bundle("echo ran", func(s *specs.Spec) { s.Hooks = &specs.Hooks{CreateRuntime: ask, Poststop: ask} })
	u.Run("run", "--bundle", bundle, "box").OK().Prints("ran\n")
}

func TestTimeoutInAJoinedPidNamespace(t *testing.T) {
	u := lab.AsRoot(t)
	running(t, u, "first")
	joined := u.Bundle("sleep 602 & echo ready; wait", func(s *specs.Spec) {
		for i, ns := range s.Linux.Namespaces {
			if ns.Type == specs.PIDNamespace {
				s.Linux.Namespaces[i].Path = fmt.Sprintf("/proc/%d/ns/pid", stateOf(u, "first").Pid)
			}
		}
	})
	container := create(t, u, "second", joined, "--timeout", "2")
	u.Run("start", "second").OK()
	container.Await("ready")
	lab.Eventually(t, "the child to be killed", func() bool { return len(lab.Running(t, "sleep 602")) == 0 })
}

func TestUpdateLiftsAQuotaThatThePolicyDidNotSet(t *testing.T) {
	u := lab.AsRoot(t)
	running(t, u, "box")
	const quota = "cd /sys/fs/cgroup; cat cpu.max cpu/cpu.cfs_quota_us"
	u.Run("update", "--cpu-quota", "20000", "box").OK()
	u.Run("exec", "box", "sh", "-c", quota).Shows("20000")
	u.Run("update", "--cpu-quota", "-1", "box").OK()
	u.Run("exec", "box", "sh", "-c", quota).Omits("20000")
}
