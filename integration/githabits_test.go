package integration

import (
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// eachWay runs a test with the view, with a held repository, and with a review that is applied at once.
func eachWay(t *testing.T, test func(u *lab.User, sandbox func(script string) lab.Result)) {
	for _, way := range []string{"view", "held", "review"} {
		t.Run(way, func(t *testing.T) {
			if way == "held" {
				withoutFUSE(t)
			}
			u := lab.AsUser(t)
			repository(u)
			test(u, func(script string) lab.Result {
				if way != "review" {
					return u.Sandbox(script)
				}
				r := u.Sandbox(script, "--review")
				r.Stderr += u.Run("review", "apply").OK().Omits("still holds").Stderr
				return r
			})
		})
	}
}

func TestIndexFlagsReachTheHost(t *testing.T) {
	eachWay(t, func(u *lab.User, sandbox func(string) lab.Result) {
		sandbox("echo own >README; git update-index --skip-worktree README; touch new; git add -N new").OK()
		u.Sh("git status -s; git update-index --no-skip-worktree README; git reset -q --hard").Prints(" A new\n")
		sandbox("git sparse-checkout set other").OK().Says("sparse-checkout disable")
		u.Sh("git status -s; git sparse-checkout disable; ls src").Prints("main.c\n")
	})
}

func TestWorktreesComeAndGo(t *testing.T) {
	const list = "git worktree list --porcelain | grep -E '^(worktree|prunable)' | sed s,$PWD,.,"
	eachWay(t, func(u *lab.User, sandbox func(string) lab.Result) {
		sandbox("git worktree add -q y").OK()
		u.Sh(list + "; git -C y branch --show-current").Prints("worktree .\nworktree ./y\ny\n")
		sandbox("cp -a y x; rm -r y; git worktree repair x").OK()
		u.Sh(list).Prints("worktree .\nworktree ./x\n")
		sandbox("git worktree remove x && git branch -qD y").OK()
		u.Sh(list + "; git branch; ls").Prints("worktree .\n* main\nREADME\nsrc\n")
	})
}

func TestRemovingARepositoryKeepsItsHistory(t *testing.T) {
	eachForm(t, func(_ *testing.T, u *lab.User) {
		const history = "git for-each-ref; git stash list; git reflog | tail -1"
		before := u.Sh("git tag v1; git branch b; echo >README; git stash -q; " + history).Shows("refs/tags/v1").Stdout
		u.Sandbox("rm -rf .git").Fails()
		u.Sh(history).Prints(before)
		u.Sandbox("git branch -qD b && git tag -d v1 && git stash clear && git branch -m new").OK()
		u.Sh("git for-each-ref --format='%(refname)'").Prints("refs/heads/new\n")
	})
}

func TestDroppedCommitsAndPulledFilesComeBack(t *testing.T) {
	eachForm(t, func(_ *testing.T, u *lab.User) {
		u.Sandbox("git commit -q --allow-empty -m dropped; git reset -q --hard HEAD~; echo x | git lfs clean x >/dev/null").OK()
		u.Sh("git reflog --format=%s; find .git/lfs/objects -type f | wc -l; git fsck").OK().Shows("dropped", "\n1\n")
	})
}

func TestCheckoutOfAReadOnlyFileIsNamed(t *testing.T) {
	eachForm(t, func(_ *testing.T, u *lab.User) {
		u.Write("hooks/pre-push", "#!/bin/sh\n")
		u.Sh(`git add -A; git commit -qm hook; git checkout -qb other; echo : >>hooks/pre-push; git commit -qam changed
			git checkout -q main; git config core.hooksPath hooks`).OK()
		u.Sandbox("echo >README; git commit -qam work").OK().Omits("read-only")
		u.Sandbox("git checkout -q other").Says("hooks/pre-push is read-only in a sandbox", "git restore")
	})
}
