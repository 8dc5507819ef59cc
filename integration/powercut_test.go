package integration

import (
	"fmt"
	"os"
	"os/exec"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/disk"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// dataOnImage puts u's data directory on a file system of its own. After powerCut that has only what had reached
// its disk. The project lies elsewhere and keeps every change, which is the worst case.
func dataOnImage(t *testing.T, u *lab.User) (powerCut func()) {
	dir, image := u.Mkdir("~/.local"), u.Path("~/data.img")
	lab.Check(t, disk.Make(image, 64*spec.MiB, true))
	lab.Check(t, disk.Mount(image, dir))
	t.Cleanup(func() { lab.Check(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	lab.Check(t, os.Chown(dir, u.UID, u.UID))
	u.Sh("sync -f ~/.local").OK()
	return func() {
		lab.Check(t, exec.Command("cp", image, image+".cut").Run())
		if len(runtimeProcesses(t)) > 0 {
			reboot(t, u)
		}
		lab.Check(t, unix.Unmount(dir, unix.MNT_DETACH))
		lab.Check(t, disk.Mount(image+".cut", dir))
	}
}

func TestUndoAfterAPowerCut(t *testing.T) {
	for name, c := range map[string]struct {
		files              int
		isRepeat, hasEnded bool
	}{
		"few files":               {files: 3},
		"many files":              {files: 300},
		"nothing new to keep":     {files: 3, isRepeat: true},
		"after the run has ended": {files: 3, hasEnded: true},
	} {
		t.Run(name, func(t *testing.T) {
			u := lab.AsUser(t)
			powerCut := dataOnImage(t, u)
			before := u.Sh(fmt.Sprintf("for i in $(seq %d); do echo $i >$i; done; %s", c.files, listTree)).Stdout
			if c.isRepeat {
				u.Sandbox("sleep 0.1").OK() // after which no file's time is too recent to rely on
				u.Sandbox("true").OK()
			}
			if c.hasEnded {
				u.Sandbox("rm *").OK()
			} else {
				u.Run("exec", detach(t, u), "sh", "-c", "rm *").OK()
			}
			u.Write("~/.local/control", "never synced")
			powerCut()
			u.Sh("cat ~/.local/control").Prints("")
			u.Run("undo").OK()
			u.Sh(listTree).Prints(before)
			u.Sandbox("true").OK() // which collects what the cut has left
		})
	}
}

func TestUndoInGitAfterAPowerCut(t *testing.T) {
	const state = "git for-each-ref; git stash list; git ls-files -s"
	for _, work := range []string{"git branch -D side", "git reset -q --soft HEAD~1", "git stash drop", "git rm --cached README"} {
		t.Run(work, func(t *testing.T) {
			u := lab.AsUser(t)
			powerCut := dataOnImage(t, u)
			repository(u)
			before := u.Sh("git commit -q --allow-empty -m two && git branch side && " +
				"for i in 1 2; do echo $i >>README; git stash -q; done; " + state).OK().Stdout
			id := detach(t, u)
			execIn(u, id, work).OK()
			powerCut()
			if u.Sh(state).OK().Stdout == before {
				t.Fatal("the run changed nothing")
			}
			u.Run("undo", "--force", id).OK()
			u.Sh(state).Prints(before)
		})
	}
}

func TestARecordAfterAPowerCut(t *testing.T) {
	for _, count := range []string{"3", "300"} {
		t.Run(count, func(t *testing.T) {
			u := lab.AsUser(t)
			powerCut := dataOnImage(t, u)
			record := u.Path("~/.local/record")
			u.Sandbox("echo out; mkdir d; for i in $(seq "+count+"); do echo $i >d/$i; done", "--temp", "--record", record).OK()
			u.Write("~/.local/control", "never synced")
			powerCut()
			u.Sh("cat ~/.local/control").Prints("")
			u.Run("record", "verify", record).OK()
			u.Sh("cat " + record + "/stdout").Prints("out\n")
		})
	}
}
