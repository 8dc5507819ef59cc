package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

const (
	// everyKind makes a project, and everyChange changes it in each way that there is.
	everyKind = `rm -rf ./* ./.aisb*; mkdir -p gone/d dir closed; ln -s a link
		for f in a file mode gone/d/f dir/f; do echo $f >$f; done`
	everyChange = `echo box >>a; rm -r gone dir file; echo x >dir; mkdir -p file new; echo x | tee file/f >new/f
		ln -sfn b link; chmod 700 mode closed`
)

// atEachCall has strace make each system call by which the runtime changes a file go wrong in
// turn: once by SIGKILL, and once as on a full disk. try gets the command that runs the runtime so.
func atEachCall(t *testing.T, u *lab.User, calls string, try func(runtime string)) {
	for call := range strings.FieldsSeq(calls) {
		for fault, sign := range map[string]string{"signal=KILL": "killed by SIGKILL", "error=ENOSPC": "(INJECTED)"} {
			for n := 1; !t.Failed(); n++ {
				try(fmt.Sprintf("strace -o ~/trace -e %s -e inject=%[1]s:%s:when=%d aisb-runtime ", call, fault, n))
				if t.Failed() {
					t.Logf("that was with %s at %s number %d", fault, call, n)
				}
				if !strings.Contains(u.Read("~/trace"), sign) {
					if n == 1 {
						t.Errorf("%s was never called", call)
					}
					break
				}
			}
		}
	}
}

// inMemory returns an account whose files are quick to sync.
func inMemory(t *testing.T) *lab.User {
	u := lab.AsUser(t)
	diskOf(t, u, "~/.local", "32m")
	smallDisk(t, u, "~/fast")
	return u.In(u.Mkdir("~/fast/project"))
}

func TestUndoGoesWrongAtEachStep(t *testing.T) { undoGoesWrong(t, "renameat2") }

func undoGoesWrong(t *testing.T, calls string) {
	u := inMemory(t)
	before := u.Sh(everyKind + "\n" + listTree).OK().Stdout
	u.Sandbox(everyChange, "--name", "box").OK()
	u.Sh("cp -a ~/.local/share/aisb/checkpoints ~/.local/saved").OK()
	atEachCall(t, u, calls, func(runtime string) {
		u.Sh(fmt.Sprintf("rm -r %s; cp -a ~/.local/saved %[1]s\n%s\n{ %s\n%s undo; aisb-runtime undo box; } >&2 && %s",
			checkpoints, everyKind, everyChange, runtime, listTree)).OK().Prints(before)
	})
}

func TestCheckpointOnAFullDisk(t *testing.T) {
	u := lab.AsUser(t)
	leave := smallDisk(t, u, "~/.local")
	const project = "for i in $(seq 12); do echo $i >$i; done; " + listTree
	before, refused := u.Sh(project).Stdout, 0
	u.Sandbox("true", "--no-undo").OK() // what a first run stores would leave room enough for the checkpoint
	for pages := int64(0); ; pages++ {
		leave(pages)
		r := u.Sandbox("rm *", "--net", "none", "--name", "box")
		if r.Status != 0 {
			r.Exits(ownError).Says("no space left", "hint: ")
			u.Sh(listTree).Prints(before)
			if strings.Contains(r.Stderr, "--no-undo") {
				refused++
			}
			continue
		}
		// The disk may be too full to note what changed, or for the undo's own checkpoint.
		leave(0)
		u.Run("undo").Fails().Says("no space left")
		leave(1 << 10)
		u.Run("undo").OK()
		u.Sh(listTree).Prints(before)
		if !strings.Contains(r.Stderr, "could not be noted") {
			break
		}
		u.Sh("rm -r " + checkpoints).OK()
	}
	if refused < 12 {
		t.Errorf("only %d starts named --no-undo", refused)
	}
}

func TestKilledDuringACheckpoint(t *testing.T) {
	u := inMemory(t)
	const objects = checkpoints + "/*/objects"
	before := u.Sh("for i in $(seq 300); do echo $i >$i; done; " + listTree).Stdout
	for _, stored := range []int{1, 100, 300} {
		u.Sh(fmt.Sprintf(`rm -rf %s; aisb-runtime sandbox --net none -- sleep 600 &
			until set -- %s/*; test -e "$1" -a $# -ge %d; do :; done; kill -KILL $!; wait $!`, checkpoints, objects, stored)).
			Exits(killed)
		u.Sandbox("rm *").OK().Says("deleted 300 files")
		u.Run("undo").OK()
		u.Sh(listTree).Prints(before)
	}
	// A power cut can leave the files of a checkpoint empty.
	u.Sandbox("true").OK()
	u.Sh("find " + objects + " -type f -size -5c -exec truncate -s0 {} +; " +
		`sed -i 's/"boot":"/&earlier/' ` + checkpoints + "/*/latest.json").OK()
	u.Sandbox("rm *").OK()
	u.Run("undo").OK()
	u.Sh(listTree).Prints(before)
}

func TestLongStepsShowProgress(t *testing.T) {
	u := inMemory(t)
	u.Sh("echo x >../cached; ln ../cached file").OK()
	const slowed = " -o ~/trace -e inject=renameat,renameat2:delay_enter=1200ms:when=1 aisb-runtime sandbox --net none true"
	u.Sh("strace -P ." + slowed).OK().Says("copying hard links: 0%")
	u.Sh("touch new; strace -P " + checkpoints + "/*/objects" + slowed).OK().
		Says("taking a checkpoint of the project: ")
}
