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

const journalsDir = "~/.local/share/aisb/journals"

func TestRecordAfterARebootAndTheReuseOfItsName(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		interrupted := func(record string) {
			detach(t, u, "--name", "box", "--temp", "--record", record)
			u.Run("exec", "box", "sh", "-c", "echo work >file; curl -s first.test; true").OK()
			reboot(t, u)
		}
		interrupted("~/whole")
		u.Sandbox("curl -s second.test; true", "--name", "box", "--temp").OK()
		if m := verified(t, u, "~/whole"); m.Cause != "killed" || len(m.Incomplete) > 0 {
			t.Errorf("the manifest is %+v", m)
		}
		u.Sh("cat ~/whole/gate.jsonl ~/whole/changes/file").Shows("first.test", "work").Omits("second.test")
		u.Run("gate", "logs", "box").OK().Shows("second.test").Omits("first.test")

		// Each run is still there under its own id.
		first := u.Sh("cd ~/.local/share/aisb/runs; dirname $(grep -l first.test */gate.jsonl)").OK().Stdout
		u.Run("gate", "logs", strings.TrimSpace(first)).OK().Shows("first.test")

		interrupted("~/lacking")
		u.Sh("rm ~/.local/share/aisb/runs/*/gate.jsonl").OK()
		u.Sandbox("true").OK()
		if m := verified(t, u, "~/lacking"); !strings.Contains(fmt.Sprint(m.Incomplete), "log is missing") {
			t.Errorf("the manifest is %+v", m)
		}
	})
}

// The hook kills the caller when the container is whole, but not yet left to its monitor.
func TestDetachingCallerIsKilled(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		leaks := lab.Snapshot(t, u.StateRoot, u.Path(journalsDir))
		hooked := func(script string) string {
			return u.Bundle("exec sleep 600", func(s *specs.Spec) {
				s.Hooks = &specs.Hooks{Poststart: []specs.Hook{{Path: "/bin/sh", Args: []string{"sh", "-c", script}}}}
			})
		}
		u.Start("run", "--detach", "--bundle", hooked("kill -9 $PPID"), "box").Exited().Exits(killed)
		lab.Eventually(t, "the monitor to delete it", func() bool { return len(leaks()) == 0 })

		u.Start("run", "--detach", "--bundle", hooked("true"), "box").Exited().OK()
		u.Run("exec", "box", "true").OK()
		u.Run("delete", "--force", "box").OK()
	})
}

func TestStateDirectoryIsDeleted(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		leaks := lab.Snapshot(t, u.StateRoot, u.Path(journalsDir), u.Path(scratchDir))
		detach(t, u, "--name", "box", "--temp", "--record", "~/record")
		u.Run("exec", "box", "sh", "-c", "echo work >file").OK()
		if len(leaks()) == 0 {
			t.Fatal("the check would see nothing")
		}
		u.Sh("rm -r " + u.StateRoot + "/box").OK()
		lab.Eventually(t, "the sandbox to go", func() bool { return len(leaks()) == 0 })
		verified(t, u, "~/record")
		u.Sh("cat ~/record/changes/file ~/.local/share/aisb/runs/box-*/notices.jsonl").Shows("work", "was deleted")
	})
}

func TestRunOutOfSightIsLeftAlone(t *testing.T) {
	u := lab.AsRoot(t)
	id := detach(t, u, "--temp")
	u.Run("exec", id, "sh", "-c", "echo work >file").OK()
	u.Sh("unshare -m sh -c 'mount -t tmpfs x /run/aisb && aisb-runtime delete --force none'").OK()
	u.Run("exec", id, "cat", "file").OK().Prints("work\n")
}

func TestUnreadableJournalHarmsOnlyItsRun(t *testing.T) {
	u := lab.AsUser(t)
	for _, name := range []string{"bad", "good"} {
		detach(t, u, "--name", name, "--temp")
	}
	reboot(t, u)
	u.Sh(`echo '{"kind":"unheard-of"}' | tee -a ` + journalsDir + "/bad-*").OK()
	u.Sandbox("echo ran").OK().Prints("ran\n").Omits("bad")
	u.Sh("ls " + scratchDir).Shows("bad-").Omits("good-")
	u.Run("doctor").Shows("journals/bad-", "unheard-of")
}

func TestHalfDiscardedReviewGoes(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		for _, name := range []string{"discarded", "pending"} {
			u.Sandbox("mkdir d; echo a >d/held; chmod 500 d", "--review", "--name", name).OK()
		}
		u.Sh("rm ~/.local/share/aisb/reviews/discarded-*/review.json").OK() // a discard's first step
		u.Sandbox("true").OK()
		u.Sh("ls ~/.local/share/aisb/reviews").Shows("pending").Omits("discarded")
		u.Run("review", "diff", "pending").OK().Shows("+a")
	})
}

// libcontainer's helper for idmapped mounts stays stopped for ever if its parent is killed at the wrong moment.
func TestIdmappedMountsNeedNoStoppedHelper(t *testing.T) {
	u := lab.AsRoot(t)
	u.Run("--debug", "sandbox", "--", "touch", "file").OK().Says("level=debug").Omits("spawning dummy process")
	info, err := os.Stat(u.Path("file"))
	lab.Check(t, err)
	if uid := info.Sys().(*syscall.Stat_t).Uid; uid != 0 {
		t.Errorf("the mount was not mapped: the file belongs to %d", uid)
	}
}

func TestKilledRuntimeLeavesNothing(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		const script = "trap '' HUP TERM; setsid sleep 600 & echo ready; wait"
		u.Write("file", "")
		for _, args := range [][]string{
			lab.SandboxArgs(script, "--name", "box", "--allow", "a.test"),
			{"run", "--bundle", u.Bundle(script, lab.Annotate("aisb.allow", "a.test")), "box"},
		} {
			p := u.Start(args...)
			p.Await("ready")
			u.Sh("ls -A").Prints("file\n")
			p.Signal(syscall.SIGKILL)
			p.Wait()
			idIsFreeAgain(t, u, "box")
		}
		u.Sh("ls -A").Prints("file\n")
	})
}

// idIsFreeAgain waits until nothing of a sandbox runs, and then reuses its id.
func idIsFreeAgain(t *testing.T, u *lab.User, id string) {
	t.Helper()
	lab.Eventually(t, "the sandbox and its helpers to end", func() bool {
		return len(runtimeProcesses(t))+len(lab.Running(t, "sleep 600")) == 0
	})
	u.Sandbox("echo again", "--name", id).OK().Prints("again\n")
}

func TestDeleteFinishesAfterEverythingIsKilled(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		p := u.Start(lab.SandboxArgs(idle, "--name", "box", "--allow", "a.test")...)
		p.Await("ready")
		ours := runtimeProcesses(t)
		if len(ours) < 3 {
			t.Fatalf("want the caller, a monitor and a gate among %v", lab.Processes(t))
		}
		killAtOnce(ours...)
		p.Exited()
		u.Run("delete", "--force", "box").OK()
	})
}
