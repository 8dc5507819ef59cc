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
