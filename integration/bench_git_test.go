package integration

import (
	"strconv"
	"strings"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// BenchmarkGit times git by the shell that runs it, in two copies of a packed repository of 10,000 files.
func BenchmarkGit(b *testing.B) {
	asEach(b, func(b *testing.B, u *lab.User) {
		repository(u)
		u.Sh(`git config --global gc.auto 0
			for d in $(seq 100); do mkdir $d; for f in $(seq 100); do echo $d $f >$d/$f; done; done
			git add -A; git commit -qm all; git gc -q; cp -a . ../outside; sleep 1; git -C ../outside status; git status; sync`).OK()
		id := strings.TrimSpace(u.Run("sandbox", "--detach", "--no-undo").OK().Stdout)
		defer u.Run("delete", "--force", id)
		for _, c := range []struct{ name, before, command string }{
			{"status", "", "git status"},
			{"commit", "date +%N >1/1; git add 1/1", "git commit -qm m"},
			{"add", "git rm -rqf new; mkdir new; for f in {1..1000}; do echo $EPOCHREALTIME >new/$f; done", "git add new"},
		} {
			u.Write("~/time", c.before+"\nt=${EPOCHREALTIME/.}; "+c.command+" >/dev/null && echo $((${EPOCHREALTIME/.} - t))")
			milliseconds := func(r lab.Result) float64 {
				n, err := strconv.Atoi(strings.TrimSpace(r.OK().Stdout))
				lab.Check(b, err)
				return float64(n) / 1000
			}
			outside := c.name + " outside"
			compare(b, "ms", 11, []string{outside},
				contender{outside, func() float64 { return milliseconds(u.In("~/outside").Sh("bash ~/time")) }},
				contender{c.name + " inside", func() float64 {
					return milliseconds(u.Run("exec", id, "bash", "-c", u.Read("~/time")))
				}})
		}
	})
}

// BenchmarkGitStart compares the start in a repository with that in the same files without one.
func BenchmarkGitStart(b *testing.B) {
	asEach(b, func(b *testing.B, u *lab.User) {
		repository(u)
		u.Sh("cp -a . ../plain; rm -rf ../plain/.git").OK()
		args := trueSandbox("--no-undo")
		compare(b, "ms", startRounds, []string{"no repository"},
			timed(b, u.In("~/plain"), "no repository", lab.Runtime, args...), timed(b, u, "view", lab.Runtime, args...))
	})
}
