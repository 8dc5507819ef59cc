package integration

import (
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

func TestAGitDirectoryElsewhere(t *testing.T) {
	for name, separate := range map[string]string{
		"file": "git init -q --separate-git-dir ~/apart.git",
		"link": "mv .git ~/apart.git; ln -s ~/apart.git .git",
	} {
		t.Run(name, func(t *testing.T) {
			lab.Each(t, func(_ *testing.T, u *lab.User) {
				repository(u)
				u.Sh(separate).OK()
				const work = "git commit -q --allow-empty -m inside && git config core.fsmonitor planted"
				u.Sandbox(work).Fails().Says("does not point back", "git config core.worktree "+u.Path("."))
				u.Sandbox(work, "--mount", u.Path("~/apart.git")+":rw").OK().Omits("will not work", "aside")
				u.Sh(`git config core.worktree "$PWD"`).OK()
				u.Sandbox(work).OK()
				u.Sh("git log --format=%s; git config core.fsmonitor").Prints("inside\ninside\nfirst\n")
			})
		})
	}
}

func TestAWorktreeOfAMountedRepositoryStays(t *testing.T) {
	u := lab.AsUser(t)
	repository(u)
	u.Sh("git clone -q . ~/other; git -C ~/other worktree add -q $PWD/lent").OK()
	u.Sandbox("mkdir planted; cp lent/.git planted", "--mount", u.Path("~/other")+":rw").OK().
		Says("planted/.git leads git out of the project").Omits("lent/.git")
	u.Sh("git -C lent status -sb").OK().Prints("## lent\n")
}

func TestRemovingANestedRepositorySaysWhere(t *testing.T) {
	u := lab.AsUser(t)
	repository(u)
	u.Sh("git clone -q . build/dep").OK()
	u.Sandbox("rm -rf build").Fails().Says("remove " + u.Path("build/dep") + " on the host")
}

func TestApplyLeavesABranchThatTheHostHasCheckedOutSince(t *testing.T) {
	for name, script := range map[string]string{
		"deleted": "git branch -qD topic",
		"moved":   "git switch -q topic; echo fix >README; git commit -qam fix; git switch -q main",
	} {
		t.Run(name, func(t *testing.T) {
			u := lab.AsUser(t)
			repository(u)
			u.Sh("git branch topic").OK()
			u.Sandbox(script, "--review").OK()
			u.Sh("git worktree add -q ~/tree topic").OK()
			u.Run("review", "apply").Fails().Says("refs/heads/topic", "checked out that branch in "+u.Path("~/tree"))
			u.Sh("git -C ~/tree status -sb; git -C ~/tree switch -q --detach").OK().Prints("## topic\n")
			u.Run("review", "apply").OK()
			u.Sh(`test "$(git rev-parse -q --verify topic)" != "$(git rev-parse main)"`).OK()
		})
	}
}

func TestACommitDoesNotRevertAHookThatACheckoutPassedOver(t *testing.T) {
	lab.Each(t, func(_ *testing.T, u *lab.User) {
		repository(u)
		u.Write(".husky/pre-push", "old\n")
		u.Sh(`git add -A; git commit -qm hook; git checkout -qb other; echo new | tee .husky/added >.husky/pre-push
			git add -A; git commit -qm changed; git checkout -q main; git config core.hooksPath .husky`).OK()
		u.Sandbox("git checkout -q other; echo >README; git add -A; git commit -qam work").OK().Says("is read-only")
		u.Sh("git show --name-only --format=; git ls-files -v .husky").Prints("README\nH .husky/added\nH .husky/pre-push\n")
		// Where git has not failed, the file is committed as it is.
		u.Sh("git restore .husky; git reset -q --hard HEAD~").OK()
		u.Sandbox("git reset -q HEAD~; git add -A; git commit -qm again").OK()
		u.Sh("git show --name-only --format=").Prints(".husky/added\n.husky/pre-push\n")
	})
}

func TestGitSettingsThatAreLeftOutAreNamedOnce(t *testing.T) {
	u := lab.AsUser(t)
	repository(u)
	u.Sh(`git config --global secrets.patterns hush; git config --global credential.helper store
		git config --global alias.db '!mysql -phush'; git config --global alias.st status`).OK()
	u.Run("inspect").OK().Says("alias.db, secrets.*")
	u.Sandbox("git config -l").OK().Shows("alias.st").Says("left out", "alias.db, secrets.*").Omits("hush", "credential")
	u.Sandbox("git config --global secrets.patterns own").OK().Omits("left out")
	u.Sandbox("git config secrets.patterns").Prints("own\n")
}
