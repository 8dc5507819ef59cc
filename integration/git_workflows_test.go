package integration

import (
	"os"
	"strings"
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

func TestFailedMergeOfAReadOnlyFileIsNamed(t *testing.T) {
	const notice = ".husky/pre-commit is read-only in a sandbox"
	eachForm(t, func(t *testing.T, u *lab.User) {
		u.Write(".husky/pre-commit", "#!/bin/sh\n")
		u.Sh(`git add -A; git commit -qm hook; git checkout -qb other; echo : >>.husky/pre-commit; echo >README; touch new
			git add -A; git commit -qm changed; git checkout -q main; git commit -q --allow-empty -m mine
			git config core.hooksPath .husky`).OK()
		u.Sandbox("git log .husky/pre-commit; git show x:.husky/pre-commit; git add .husky/none").Fails().Omits("read-only")
		for _, step := range []string{"merge", "rebase", "cherry-pick", "switch"} {
			r := u.Sandbox("cd src; git "+step+" other").Says(notice, "aisb-runtime undo", "on the host")
			if n := strings.Count(r.Stderr, notice); n != 1 {
				t.Errorf("%s: it was said %d times", step, n)
			}
			u.Run("undo").OK()
			u.Sh("git status -sb").Prints("## main\n")
		}
		u.Sh("git merge -q --no-edit other; tail -1 .husky/pre-commit").OK().Prints(":\n")
	})
}

// withMovedSubmodule adds a submodule at vendor/lib, whose file says old on the branch old and new on main.
func withMovedSubmodule(u *lab.User) {
	u.Sh(`git init -q ../lib; cd ../lib; echo old >file; git add file; git commit -qm old; cd ../project
		git submodule -q add ../lib vendor/lib; git commit -qm old; git branch old
		echo new >vendor/lib/file; git -C vendor/lib commit -qam new; echo >README; git commit -qam new
		git config --global submodule.recurse true`).OK()
}

func TestCheckoutRecursesIntoSubmodules(t *testing.T) {
	test := func(u *lab.User, sandbox func(string) lab.Result) {
		withMovedSubmodule(u)
		const state = "git status -sb; cat vendor/lib/file vendor/lib/.git"
		const dotGit = "gitdir: ../../.git/modules/vendor/lib\n"
		sandbox("git switch -q old").OK().Omits(".git")
		u.Sh(state).Prints("## old\nold\n" + dotGit)
		sandbox("git reset -q --hard main").OK().Omits(".git")
		u.Sh(state).Prints("## old\nnew\n" + dotGit)
	}
	eachWay(t, test)
	t.Run("root", func(t *testing.T) {
		u := lab.AsRoot(t)
		repository(u)
		test(u, func(script string) lab.Result { return u.Sandbox(script) })
	})
}

func TestSubmodulesDotGitStaysTheHosts(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		repository(u)
		withMovedSubmodule(u)
		before := u.Read("vendor/lib/.git")
		u.Sandbox("echo gitdir: x >vendor/lib/.git && echo gitdir: y >/mnt/lib/.git && ! rm vendor/lib/.git && "+
			"! mv vendor/lib moved && ! mv vendor moved", "--mount=vendor:/mnt:rw").OK().Says("its copy of vendor/lib/.git")
		u.Sandbox("cat vendor/lib/.git").Prints(before).Omits("its copy")
		u.Sandbox("true", "--mount=vendor/lib/.git:/mnt:rw").Exits(ownError).Says("cannot be writable")
		u.Sandbox("echo gitdir: x >vendor/lib/.git", "--review").OK()
		u.Run("review", "apply").Says("held back", "vendor/lib/.git")
		u.Run("review", "discard").OK()
		u.Sh("cat vendor/lib/.git").Prints(before)

		// The kernel takes the copy off a file that the host replaces.
		id := detach(t, u)
		u.Sh("cp vendor/lib/.git next; mv next vendor/lib/.git").OK()
		lab.Eventually(t, "the mount", func() bool { return u.Run("exec", id, "test", "-w", "vendor/lib/.git").Status != 0 })
		u.Run("exec", id, "test", "-w", "vendor/lib/file").OK()
	})
}

func TestWhereWorktreesCanGo(t *testing.T) {
	u := lab.AsUser(t)
	repository(u)
	u.Sandbox("git worktree add -q ../hot").Fails().Says("Read-only")
	u.Sandbox("git worktree add -q ../trees/hot", "--mount="+u.Mkdir("~/trees")+":rw").OK()
	u.Sandbox("git worktree add -q /tmp/brief && git -C /tmp/brief commit -q --allow-empty -m kept").OK()
	u.Sh("git -C ../trees/hot branch --show-current; git log -1 --format=%s brief; git worktree list").
		OK().Shows("hot\nkept\n").Omits("/tmp/brief")
}

func TestPushOverSSH(t *testing.T) {
	key := lab.ServeGit(t)
	u := lab.AsUser(t)
	repository(u)
	lab.Check(t, os.Chmod(u.Write("~/.ssh/deploy", key), 0o600))
	u.Sh("ssh-keyscan git.test >~/.ssh/known_hosts; git init -q --bare ~/pushed.git; " +
		"chmod -R a+rwX ~/pushed.git; chmod a+x ~").OK()
	u.Sh("git remote add origin git@git.test:" + u.Path("~/pushed.git")).OK()
	const push = "git push -q origin main"
	u.Sandbox(push, "--allow=git.test:22").Fails().Says("Host key verification failed")
	u.Sh(`ssh-keygen -F git.test -f ~/.ssh/known_hosts >~/.ssh/git_hosts
		eval $(ssh-agent); trap 'ssh-agent -k' EXIT; ssh-add -H ~/.ssh/git_hosts -h git.test ~/.ssh/deploy
		set -- aisb-runtime sandbox --allow git.test:22 --mount ~/.ssh/git_hosts:/etc/ssh/ssh_known_hosts
		"$@" -- ` + push + ` && exit 1
		"$@" --mount $SSH_AUTH_SOCK --env SSH_AUTH_SOCK -- ` + push).OK().Says("Permission denied")
	u.Sh("git -C ~/pushed.git log --format=%s main; chmod go-x ~").Prints("first\n")
}

func TestProjectAsItsOwnSubmodule(t *testing.T) {
	u := lab.AsUser(t)
	repository(u)
	u.Sandbox(`git -c protocol.file.allow=always submodule -q add "$PWD" docs && git commit -qm docs`).OK()
	u.Sh("git fsck --no-progress && git -C docs fsck --no-progress && git status -s").OK().Prints("")
}

func TestExcludesOfBothSidesAddUp(t *testing.T) {
	lab.Each(t, func(_ *testing.T, u *lab.User) {
		repository(u)
		u.Sh("touch inside old new other; echo old >.git/info/exclude").OK()
		u.Sandbox("echo inside >>.git/info/exclude; git status -s").OK().Prints("?? new\n?? other\n")
		u.Sh("echo new >.git/info/exclude").OK()
		u.Sandbox("git status -s").OK().Prints("?? old\n?? other\n")
		u.Sh("rm .git/info/exclude").OK()
		u.Sandbox("git status -s").OK().Prints("?? new\n?? old\n?? other\n")
		u.Sh("echo other >.git/info/exclude").OK()
		u.Sandbox("git status -s").OK().Prints("?? new\n?? old\n")
	})
}
