//go:build slow

package integration

import (
	"os"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

func TestSlowGitInsideIsGit(t *testing.T) { compareGits(t, 200, 40) }

func TestSlowKilledMonitorLeavesGitSound(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) { killMonitors(t, u, 60) })
}

// withNewestGit puts conda-forge's git first on u's PATH, and returns the flag that shows it.
func withNewestGit(t *testing.T, u *lab.User) (_ *lab.User, flag string) {
	t.Helper()
	dir := fetched(t, u, "agents/git", "hack/agent-deps slow")
	const prefix = lab.Dir + "/newest" // which it was built to be at
	lab.Check(t, os.MkdirAll(prefix, 0o755))
	lab.Check(t, unix.Mount(dir, prefix, "", unix.MS_BIND, ""))
	t.Cleanup(func() { lab.Check(t, unix.Unmount(prefix, unix.MNT_DETACH)) })
	u = u.With("PATH=" + prefix + "/bin:" + lab.SystemPath)
	u.Sandbox("git --version", "--tool="+prefix).Shows("2.56")
	return u, "--tool=" + prefix
}

func TestClientGitInsideIsGit(t *testing.T) {
	const rounds = 30
	seed := uint64(300)
	formats := []string{"reftable", "files", "files", "reftable"}
	eachForm(t, func(t *testing.T, u *lab.User) {
		u, tools := withNewestGit(t, u)
		u.Sh("git config --global maintenance.auto false").OK() // which would go on behind the test's back
		compareWithTwin(t, u, seed, rounds, "--ref-format="+formats[seed%4], tools)
		seed++
	})
}

func TestClientGitFollowsALinkInSafeDirectory(t *testing.T) {
	u, tool := withNewestGit(t, lab.AsUser(t))
	if got := inColleaguesRepository(t, u, tool); !slices.Contains(got, "~/link") {
		t.Errorf("git accepts %q", got)
	}
}

func TestClientGitCannotMigrateRefs(t *testing.T) {
	u, tool := withNewestGit(t, lab.AsUser(t))
	repository(u)
	u.Sandbox("git refs migrate --ref-format=reftable", tool).Fails().Says("remove or convert")
	u.Sh("git log --format=%s; git reflog --format=%s").Prints("first\nfirst\n")
}

func TestClientGitContinuesAReviewWithReftable(t *testing.T) {
	u, tool := withNewestGit(t, lab.AsUser(t))
	repository(u.With("GIT_DEFAULT_REF_FORMAT=reftable"))
	u.Sh("test -d .git/reftable && git config --global maintenance.auto false").OK()
	continueReview(u, tool)
}
