//go:build slow

package integration

import (
	"testing"
)

// everyCall has the system calls by which an undo or an apply changes a file.
const everyCall = "openat write mkdirat symlinkat linkat fchmod renameat renameat2 unlinkat syncfs"

func TestSlowUndoGoesWrongAtEachStep(t *testing.T) { undoGoesWrong(t, everyCall) }

func TestSlowApplyGoesWrongAtEachStep(t *testing.T) { applyGoesWrong(t, everyCall) }

func TestSlowUndoYieldsTheRefsThatWereThere(t *testing.T) { undoYieldsRefs(t, 60) }

// The refs and the index are written by the git that the runtime starts, for each of which it calls waitid.
func TestSlowCommitsGoWrongAtEachStep(t *testing.T) {
	const calls = "waitid write linkat renameat renameat2 unlinkat"
	u := inMemory(t)
	repository(u)
	before := u.Sh("git branch old; " + listGit + listFiles).Stdout
	after := u.Sandbox("git branch -qD old; echo x >f; git add f; git commit -qm box; "+listGit+listFiles, "--review").
		OK().Stdout
	u.Sh("cd ~/.local; w=share/aisb/reviews/*/layers/*/work; chmod -R 700 $w; rm -r $w; cp -a share/aisb ~/fast/project .").OK()
	const reset = "rm -rf ./* .git ~/.local/share/aisb; cp -a ~/.local/project/. .; cp -a ~/.local/aisb ~/.local/share\n"
	const settle = "\nwhile pgrep -u $(id -u) -x git >/dev/null; do sleep 0.01; done\n"
	atEachCall(t, u, calls, func(runtime string) {
		u.Sh(reset + runtime + "review apply" + settle + "aisb-runtime review apply; " + listGit + listFiles).Prints(after)
	})
	atEachCall(t, u, calls, func(runtime string) {
		u.Sh(reset + "id=$(aisb-runtime review apply 2>&1 | grep -o 'apply-.*'); " + runtime + "undo" + settle +
			"aisb-runtime undo $id; " + listGit + listFiles).Prints(before)
	})
}

// A run either never began, or can be undone.
func TestSlowCheckpointGoesWrongAtEachStep(t *testing.T) {
	u := inMemory(t)
	before := u.Sh(everyKind + "\n" + listTree).OK().Stdout
	const wipe = "sandbox --net none --name box -- sh -c 'rm -r *'"
	atEachCall(t, u, "renameat linkat", func(runtime string) {
		u.Sh("rm -rf " + checkpoints + "; " + runtime + wipe + "; aisb-runtime delete --force box; aisb-runtime undo; " +
			listTree).Prints(before)
		u.Sh("aisb-runtime " + wipe + " && aisb-runtime undo && " + listTree).OK().Prints(before)
	})
}
