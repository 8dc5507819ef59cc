package integration

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// Only an overlay that root mounts can rename a directory.
func TestReviewRenamesADirectory(t *testing.T) {
	u := lab.AsRoot(t)
	repository(u)
	u.Sh("mkdir -p src/deep && echo 1 >src/one && echo 2 >src/deep/two && git add -A && git commit -qm src").OK()
	u.Sandbox("git mv src lib && echo 3 >>lib/one && git commit -qam move", "--review").OK()
	u.Sh("ls src").Prints("deep\nmain.c\none\n")
	u.Sandbox("cat lib/one lib/deep/two; git status --short", "--review").OK().Prints("1\n3\n2\n")
	// The old paths go first, and the review must not have needed them.
	u.Run("review", "apply", "src").OK()
	u.Run("review", "apply").OK()
	u.Sh("cat lib/one lib/deep/two; git status --short; git log -1 --format=%s").Prints("1\n3\n2\nmove\n")
}

func TestRenameUncoversNothing(t *testing.T) {
	u := lab.AsRoot(t)
	const rename = `/usr/bin/python3 -c 'import os; os.rename("dir", "moved")'`
	u.Sh("mkdir dir; echo hidden-text >dir/key; echo shown-text >dir/plain").OK()
	u.Sandbox(rename, "--review", "--mask", "dir/key").Fails().Says("cross-device")
	u.Sh("git init -q dir").OK()
	u.Sandbox(rename, "--review").Fails().Says("cross-device")

	u.Sh("rm -r dir/.git; chown 4242 dir/key; chmod 600 dir/key").OK()
	u.Sandbox(rename, "--review").OK()
	u.Sandbox("cat moved/plain moved/key", "--review").Fails().Prints("shown-text\n")
}

// The diff is the same while the sandbox runs, when the layer only refers to the host's files, and after it.
func TestRandomRenamesUnderReview(t *testing.T) {
	u := lab.AsRoot(t)
	const tree = `for p in {a,b}/{a,b}/{a,b}; do mkdir -p $p; echo $p | tee $p/f $p/../g >$p/../../h; done; ln -s g a/a/l`
	edits := []string{
		"mv -T %s %s", "mv -T %s %s", "rm -rf %[2]s; mv -T %[1]s %[2]s", "mkdir -p %[2]s; mv %[1]s %[2]s",
		"rm -rf %s # %s", "echo %[2]s >>%[1]s/g", "rm %s/g; mkdir %s",
	}
	for seed := range uint64(8) {
		r := rand.New(rand.NewPCG(seed, 13))
		path := func() string {
			parts := make([]string, 1+r.IntN(3))
			for i := range parts {
				parts[i] = string("aabbc"[r.IntN(5)])
			}
			return strings.Join(parts, "/")
		}
		script := "exec 2>/dev/null; mv a c\n"
		for range 12 {
			script += fmt.Sprintf(edits[r.IntN(len(edits))]+"\n", path(), path())
		}
		outside, in := u.In(u.Mkdir(fmt.Sprint("~/outside", seed))), u.In(u.Mkdir(fmt.Sprint("~/inside", seed)))
		outside.Sh("bash -c '" + tree + "'\n" + script)
		want := outside.Sh(listTree).OK().Stdout

		in.Sh("bash -c '" + tree + "'").OK()
		p := in.Start(lab.SandboxArgs(script+idle, "--review")...)
		p.Await("ready")
		during := in.Run("review", "diff").OK().Stdout
		p.Signal(syscall.SIGTERM)
		p.Wait()
		in.Run("review", "diff").OK().Prints(during)
		in.Sandbox(listTree, "--review").OK().Prints(want)
		in.Run("review", "apply").OK()
		in.Sh(listTree).Prints(want)
	}
}
