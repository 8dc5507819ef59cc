//go:build slow

package integration

import (
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// everyCall has the system calls by which an undo or an apply changes a file.
const everyCall = "openat write mkdirat symlinkat linkat fchmod renameat renameat2 unlinkat syncfs"

func TestSlowUndoGoesWrongAtEachStep(t *testing.T) { undoGoesWrong(t, everyCall) }

func TestSlowApplyGoesWrongAtEachStep(t *testing.T) { applyGoesWrong(t, everyCall) }

func TestSlowUndoYieldsTheRefsThatWereThere(t *testing.T) { undoYieldsRefs(t, 60) }

func TestClientUVKeepsItsCache(t *testing.T) {
	u := lab.AsUser(t)
	u = u.With("PATH=" + fetched(t, u, "agents/uv", "make test-slow") + "/bin:" + lab.SystemPath)
	u.Write("~/w/dep.py", "print('original')\n")
	u.Write("~/w/dep-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: dep\nVersion: 1\n")
	u.Write("~/w/dep-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
	u.Write("~/w/dep-1.dist-info/RECORD", "dep.py,,\n")
	u.In("~/w").Sh("python3 -m zipfile -c ../project/dep-1-py3-none-any.whl *").OK()
	const install = "uv pip install -q --offline --reinstall ./*.whl && .venv/bin/python -B -m dep"
	const file = " .venv/lib/*/site-packages/dep.py"
	u.Sh("uv venv -q && " + install + " && stat -c %h" + file).OK().Prints("original\n2\n")
	u.Sandbox("echo 'print(1)' | tee -a" + file + " && " + install).OK().Prints("print(1)\noriginal\n").Says("hard link")
	u.Sh(install).OK().Prints("original\n")
}

// The refs and the index are written by the git that the runtime starts, for each of which it calls waitid.
func TestSlowCommitsGoWrongAtEachStep(t *testing.T) {
	const calls = "waitid write linkat renameat renameat2 unlinkat"
	u := inMemory(t)
	repository(u)
	before := u.Sh("git branch old; " + listGit + listFiles).Stdout
	after := u.Sandbox("git branch -qD old; echo x >f; git add f; git commit -qm box; "+listGit+listFiles, "--review").OK().Stdout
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
