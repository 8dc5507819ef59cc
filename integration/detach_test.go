package integration

import (
	"syscall"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

func TestDetach(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		id := detach(t, u, "--temp", "--allow", "a.test")
		sh := func(script string, flags ...string) lab.Result { return execIn(u, id, script, flags...) }
		sh("curl -sS a.test >page; sleep 601 >/dev/null 2>&1 &").OK()
		sh("cat page; exit 7").Exits(7).Prints(lab.Hello("a.test"))

		sh("echo in time", "--timeout", "60").OK().Prints("in time\n")
		sh("setsid sleep 602 & (sleep 602 &); trap '' TERM; sleep 602", "--timeout", "0.5").Exits(timedOut).
			Says("timeout")
		if late, spared := lab.Running(t, "sleep 602"), lab.Running(t, "sleep 601"); len(late) != 0 ||
			len(spared) != 1 {
			t.Errorf("%v outlived the timeout, and of the earlier command there is %v", late, spared)
		}
		sh("true", "--timeout", "soon").Exits(execError).Says("not a length of time")
		u.Run("kill", id).OK()
		awaitStop(t, u, id)
		u.Run("delete", id).OK()

		oneError(t, u.Run("sandbox", "--detach", "--name", "box", "--", "missing").Exits(127).Says("command not found"))
		u.Run("sandbox", "--detach", "--name", "box", "--", "sh", "-c", "echo lost; echo ran >file").OK().
			Prints("box\n")
		awaitStop(t, u, "box")
		u.Run("delete", "box").OK()
		u.Sh("cat file").Prints("ran\n")

		detach(t, u)
		u.Run("home", "rm", homeName(u)).Fails().Says("in use")
	})
}

func TestWaitAndLogs(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		id := detach(t, u, "--temp", "--", "sh", "-c",
			"mkfifo go; echo one; read line <go; echo two; echo err >&2; exit 7")
		follower, waiter := u.Start("logs", "-f", id), u.Start("wait", id)
		follower.Await("one")
		u.Run("logs", id).OK().Prints("one\n")
		execIn(u, id, "echo >go")
		waiter.Wait().Exits(7)
		follower.Wait().OK().Prints("one\ntwo\n").Says("err")
		u.Run("wait", id).Exits(7)
		u.Run("logs", id).OK().Prints("one\ntwo\n")
		const logs = "find ~/.local/share/aisb -name 'std*'"
		u.Sh(logs).OK().Shows("stdout")
		u.Run("delete", id).OK()
		u.Sh(logs).OK().Prints("")
		u.Run("wait", id).Exits(ownError)

		u.Run("wait", detach(t, u, "--temp", "--timeout", "0.2", "--", "sleep", "600")).Exits(timedOut).Says("timeout")
		id = detach(t, u, "--temp", "--record", "~/record")
		waiter = u.Start("wait", id)
		lab.Check(t, syscall.Kill(helperOf(t, "monitor", id), syscall.SIGKILL))
		waiter.Wait().Exits(killed)
		verified(t, u, "~/record")

		background(t, u, "box")
		oneError(t, u.Run("logs", "box").Fails().Says("--detach"))
	})
}
