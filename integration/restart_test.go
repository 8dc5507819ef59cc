package integration

import (
	"slices"
	"syscall"
	"testing"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// killGate kills the gate of a container, and waits until it is gone.
func killGate(t *testing.T, id string) {
	t.Helper()
	pid := helperOf(t, "gate serve", id)
	lab.Check(t, syscall.Kill(pid, syscall.SIGKILL))
	lab.Eventually(t, "the gate to die", func() bool { return !slices.Contains(lab.Running(t, "gate serve "+id), pid) })
}

// awaitGate waits until a gate answers for a container.
func awaitGate(t *testing.T, u *lab.User, id string) {
	t.Helper()
	lab.Eventually(t, "a new gate", func() bool { return u.Run("gate", "deny", id, "unused.test").Status == 0 })
}

func TestDeadGateIsReplaced(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		secured := "a.test:" + serveAt(t, true, tellToken)
		id := detach(t, u.With("TOKEN="+madeUpToken), append(allow("*.test", secured), "--secret", "TOKEN="+secured)...)
		sh := func(script string) lab.Result { return u.Run("exec", id, "sh", "-c", script) }
		u.Run("gate", "deny", id, "b.test").OK()
		u.Run("gate", "allow", id, lab.WebAddr).OK()
		const lookUp = "for name in $*; do getent hosts $name.test; done | sort"
		addresses := sh("set one two three; " + lookUp).OK().Shows("three.test").Stdout

		for range 3 {
			killGate(t, id)
			awaitGate(t, u, id)
			sh("set three two one; " + lookUp).Prints(addresses)
			sh(`curl -sS -H "Authorization: Bearer $TOKEN" https://` + secured).OK().Prints("real: true\n")
			sh("curl -sS " + lab.WebAddr).OK().Prints(lab.Hello(lab.WebAddr))
			lab.Seen()
			sh("curl -s b.test || curl -s " + lab.OtherAddr).Fails()
			unseen(t, lab.Seen())
		}
		u.Run("gate", "logs", id).OK().Shows("restart 1 of", "restart 3 of")
		u.Run("gate", "logs", "--hosts", id).OK().Omits("\n- ")
		for _, secret := range []string{madeUpToken, "PRIVATE KEY"} {
			u.NoLeak(u.StateRoot, secret, standIn)
			u.NoLeak("~/.local", secret, `"kind":"network"`)
		}

		killGate(t, id)
		awaitStop(t, u, id)
		u.Run("delete", id).OK().Says("was restarted (3 of", "died again after 3 restarts")
	})
}

func TestGateThatCannotBeReplacedStopsTheContainer(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		p := u.Start(lab.SandboxArgs(idle, "--name", "box", "--allow", "a.test")...)
		p.Await("ready")
		// The next gate cannot open its log.
		u.Sh("cd ~/.local/share/aisb/runs/box-* && rm gate.jsonl && ln -s missing/log gate.jsonl").OK()
		killGate(t, "box")
		p.Wait().Exits(killed).Says("could not be replaced", "gate.jsonl")
	})
}

func TestGateOfASharedNamespace(t *testing.T) {
	u := lab.AsRoot(t)
	running(t, u, "first", "--allow", "a.test")
	member := create(t, u, "second", u.Bundle(idle, joining(u, "first", specs.NetworkNamespace)))
	u.Run("start", "second").OK()
	member.Await("ready")

	killGate(t, "first")
	awaitGate(t, u, "second")
	u.Run("inspect", "second").OK().Shows("(running)", "a.test", "unused.test")

	// The gate outlives the first container, but nobody is left who could replace it.
	u.Run("delete", "--force", "first").OK()
	u.Run("inspect", "second").OK().Shows("(running)", "unused.test")
	killGate(t, "first")
	awaitStop(t, u, "second")
	u.Run("delete", "second").OK().Says("restart the whole pod")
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
