package integration

import (
	"strconv"
	"syscall"
	"testing"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

func TestLifecycle(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		bundle := u.Bundle("trap 'echo got USR1' USR1; trap 'exit 0' TERM; echo ready; while :; do sleep 600 & wait; done",
			lab.Annotate("note", "kept"))
		container := create(t, u, "box", bundle, "--pid-file", u.Path("pid"))

		state := stateOf(u, "box")
		if state.ID != "box" || state.Status != specs.StateCreated || state.Bundle != bundle ||
			strconv.Itoa(state.Pid) != u.Read("pid") || state.Annotations["note"] != "kept" {
			t.Errorf("after create, the state is %+v and the pid file holds %q", state, u.Read("pid"))
		}
		container.Exited().Prints("")
		oneError(t, u.Run("create", "--bundle", bundle, "box").Fails().Says("box"))

		u.Run("start", "box").OK()
		container.Await("ready")
		awaitStatus(t, u, "box", specs.StateRunning)
		oneError(t, u.Run("start", "box").Fails())
		oneError(t, u.Run("delete", "box").Fails())
		u.Run("exec", "--env", "A=b", "--cwd", "/bin", "box", "sh", "-c", "echo $A $PWD; exit 5").Exits(5).
			Prints("b /bin\n")

		u.Run("kill", "box", "USR1").OK()
		container.Await("got USR1")
		u.Run("kill", "box").OK()
		awaitStatus(t, u, "box", specs.StateStopped)
		oneError(t, u.Run("exec", "box", "true").Exits(execError).Says("stopped"))

		u.Run("delete", "box").OK()
		container.Wait()
		for _, verb := range []string{"state", "start", "kill", "delete"} {
			oneError(t, u.Run(verb, "box").Fails().Says("does not exist"))
		}
	})
}

func TestForcedDelete(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		bundle := u.Bundle(idle, lab.Annotate("aisb.allow", "a.test"))
		created := create(t, u, "created", bundle)
		running := create(t, u, "running", bundle)
		u.Run("start", "running").OK()
		running.Await("ready")
		for _, id := range []string{"created", "running", "never-existed"} {
			u.Run("delete", "--force", id).OK()
		}
		created.Wait().Prints("")
		running.Wait()
	})
}

func TestRunBundle(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		const script = "wget -qO- b.test; wget -qO- a.test && exit 7"
		u.Run("run", u.Bundle(script)).Exits(1).Prints("")
		unseen(t, lab.Seen())

		annotated := u.Bundle(script, lab.Annotate("aisb.allow", "a.test"))
		u.In(annotated).Run("run", ".").Exits(7).Prints(lab.Hello("a.test")).Says("b.test")
		u.In(annotated).Run("run", "box").Exits(7).Prints(lab.Hello("a.test"))
		u.Run("run", "--allow", "a.test", u.Bundle(script)).Exits(7).Prints(lab.Hello("a.test"))
		unseen(t, lab.Seen().Naming("b.test"))
	})
}

func TestRootsBundleRunsRootless(t *testing.T) {
	u := lab.AsUser(t)
	u.Rootfs("rootfs")
	u.Run("spec").OK()
	oneError(t, u.Run("spec").Fails().Says("config.json"))
	u.Sh(`sed -i 's/"terminal": true/"terminal": false/' config.json && echo 'wget -qO- a.test' | aisb-runtime run --allow a.test .`).
		OK().Prints(lab.Hello("a.test"))
}

// Without a word from the host, create assumes an engine that has not yet added a link.
func TestCreateReachesOutOnlyByTheHostsUplink(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		bundle := u.Bundle("wget -qO- a.test", lab.Annotate("aisb.allow", "a.test"))
		fetch := func(u *lab.User) lab.Result {
			container := create(t, u, "box", bundle)
			u.Run("start", "box").OK()
			awaitStatus(t, u, "box", specs.StateStopped)
			u.Run("delete", "box").OK()
			return container.Wait()
		}
		fetch(u).Prints("")
		unseen(t, lab.Seen())
		fetch(u.With("AISB_UPLINK=host")).Prints(lab.Hello("a.test"))
	})
}

func TestStateRoots(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		root := u.Path("~/state")
		lab.CheckLeaks(t, root)
		p := u.Start(append([]string{"--root", root}, lab.SandboxArgs(idle, "--name", "box")...)...)
		p.Await("ready")
		u.Run("state", "box").Fails()
		u.Run("--root", root, "kill", "box", "KILL").OK()
		p.Wait().Exits(killed)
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
