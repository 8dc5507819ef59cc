package integration

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// BenchmarkCheckpoint compares what a project adds to a run with what git status takes in it.
// The run in an empty directory has neither a checkpoint nor an index to speak of.
func BenchmarkCheckpoint(b *testing.B) {
	for _, dirs := range []int{1, 1000} {
		b.Run(fmt.Sprint(100*dirs, " files"), func(b *testing.B) {
			asEach(b, func(b *testing.B, u *lab.User) {
				repository(u)
				empty := u.In(u.Mkdir("~/empty"))
				empty.Sh("git init -q").OK()
				lab.Start(b, u.Command("sh", "-ec", fmt.Sprintf(`echo node_modules >.gitignore; mkdir node_modules
					for d in $(seq %d); do mkdir $d; for f in $(seq 100); do echo $d $f >$d/$f; done; done
					git add -A; git -c gc.auto=0 commit -qm files; sleep 2; git status; aisb-runtime sandbox true; sync`, dirs))).
					Within(10 * lab.Patience).Wait().OK()
				bare := timed(b, empty, "empty, no-undo", lab.Runtime, trueSandbox("--no-undo")...)
				adds := func(name string, flags ...string) contender {
					run := timed(b, u, "", lab.Runtime, trueSandbox(flags...)...)
					return contender{name, func() float64 { return run.measure() - bare.measure() }}
				}
				compare(b, "ms", startRounds, []string{"git status"},
					timed(b, u, "git status", "git", "status", "-s"), adds("index", "--no-undo"), adds("index and checkpoint"))
			})
		})
	}
}

// BenchmarkDiffMemory has a text of 30 MB changed in one line, in each tenth and in all.
func BenchmarkDiffMemory(b *testing.B) {
	u := lab.AsUser(b)
	u.Sh("seq 3900000 >text").OK()
	b.ReportMetric(0, "ns/op")
	for _, edit := range []string{"1000000d", "s/0$/x/", "s/^./x/"} {
		u.Sandbox("sed -i '"+edit+"' text", "--review").OK()
		diff := u.Command(lab.Runtime, "review", "diff")
		lab.Check(b, diff.Run())
		b.Logf("%-10s %4d MB", edit, diff.ProcessState.SysUsage().(*syscall.Rusage).Maxrss*1024/1e6)
		u.Run("review", "discard").OK()
	}
}
