package integration

import (
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

const (
	gitMasks = "conf/secret,keys,link,own,app/[id]/.env,.env"
	// maskedState shows the entries and marks of the masked files, and their content here and in the last commit.
	maskedState = `git ls-files -sv conf keys link real own app .env; git ls-tree -r HEAD conf keys link real own app .env
		cat conf/secret keys/a real own .env`
)

// withMaskedFiles commits a file of each kind that gitMasks hide, and adds untracked ones.
func withMaskedFiles(u *lab.User) (state string) {
	u.Sh(`mkdir -p conf keys 'app/[id]'; echo hush | tee conf/secret keys/a real own; ln -s real link
		git add -A; git commit -qm secrets; git update-index --skip-worktree own
		echo local | tee .env 'app/[id]/.env' >>own`).OK()
	return u.Sh(maskedState).OK().Stdout
}

func TestGitTakesMaskedFilesForUnchanged(t *testing.T) {
	const work = `set -e; git status -s; echo 1 >>README; git commit -qam all
		echo 2 >>README; git stash -qu; git status -s; git stash pop -q; git add -A; git commit -qm added
		echo 3 >>README; git commit -qm only .
		git switch -qc side HEAD~; echo 1 >side; git add .; git commit -qm side; git rebase -q main
		git switch -q main; git merge -q side; git branch -qd side; git reset -q --hard; git clean -fdq
		git rm -q side; git commit -qm gone; echo 4 >>README; git add -u; git status -s`
	eachForm(t, func(_ *testing.T, u *lab.User) {
		state := withMaskedFiles(u)
		for _, version := range []string{"2", "4"} {
			for _, review := range []string{"--review=false", "--review"} {
				u.Sh("git update-index --index-version " + version).OK()
				u.Sandbox(work, "--mask", gitMasks, review).OK().Prints("M  README\n").Omits("marked")
				if review == "--review" {
					u.Run("review", "apply").OK().Omits("marked", "still holds")
				}
				u.Sh(maskedState).Prints(state)
				u.Sh("git status -s; git commit -qm host").OK().Prints("M  README\n?? .env\n?? app/\n")
			}
		}
		u.Sandbox("git status -s", "--mask", gitMasks, "--review").OK().Prints("").Omits("review diff")
	})
}

func TestGitNeverCommitsAMask(t *testing.T) {
	eachForm(t, func(_ *testing.T, u *lab.User) {
		u.Sh("echo hush >secret; git add -A; git commit -qm secret; git clone -q . nested; echo nested >.gitignore").OK()
		u.Sh("echo local | tee .env nested/key").OK()
		masked := func(script string) lab.Result {
			return u.Sandbox(script, "--mask", "secret,.env,nested/key,nested/secret")
		}
		masked("git read-tree HEAD && git add -A && git commit -qm anew && git -C nested status -suno").OK().Prints("")
		masked("git add -f .env").Fails().Says("a masked file cannot be added")
		masked("git -C nested add -A").Fails().Says("a masked file cannot be added")
		u.Sh("git show HEAD:secret; git ls-files -v secret .env; git -C nested ls-files -v key secret").
			Prints("hush\nH secret\nH secret\n")
		// The same names in another repository are files like any other.
		masked("git clone -q . /tmp/c; cd /tmp/c; cat secret; : >secret; git commit -qam empty; git show HEAD:secret").
			OK().Prints("hush\n")
	})
}

func TestMaskInASparseCheckout(t *testing.T) {
	eachForm(t, func(_ *testing.T, u *lab.User) {
		u.Sh("mkdir away; echo hush | tee secret away/secret; git add -A; git commit -qm secret; " +
			"git sparse-checkout set src").OK()
		u.Sandbox("git status -s; echo 1 >>README; git commit -qam all", "--mask", "**/secret").OK().Prints("")
		u.Sh("git status -s; git ls-files -v '*secret'; git show HEAD:secret").Prints("S away/secret\nH secret\nhush\n")
	})
}

func TestReviewContinuesWithOtherMasks(t *testing.T) {
	u := lab.AsUser(t)
	repository(u)
	u.Sandbox("echo 1 >new; git add -A; git commit -qm new", "--review", "--mask", "README").OK()
	u.Sandbox("echo 1 >>README; git add -A; git status -s", "--review", "--mask", "src").OK().Prints("M  README\n")
	u.Sh("echo 1 >host; git add host").OK()
	u.Run("review", "apply", ".", "README").OK().Omits("marked")
	u.Sh("git status -s; git ls-files -v").Prints("M  README\nA  host\nH README\nH host\nH new\nH src/main.c\n")
}

func TestMaskFromASubdirectory(t *testing.T) {
	u := lab.AsUser(t)
	u.Write("sub/.env", "hush")
	sub := u.In("sub")
	sub.Sandbox("cat .env", "--mask", "sub/.env").Prints("hush").Says("nothing matches sub/.env in " + sub.Project)
	u.Write(userConfig, "[project.'"+u.Project+"']\nmask = ['sub/.env']\n")
	sub.Sandbox("cat .env").OK().Prints("").Omits("nothing matches")
}

func TestGitCannotChangeAMaskedFile(t *testing.T) {
	eachForm(t, func(_ *testing.T, u *lab.User) {
		u.Sh("git switch -qc other; echo new >README; git commit -qam other; git switch -q main").OK()
		for _, command := range []string{"switch other", "merge other", "cherry-pick other", "reset --hard other"} {
			u.Sandbox("git "+command, "--mask", "README").Fails()
			u.Sh("git status -s; git log --format=%s; cat README").Prints("first\nread me\n")
		}
		u.Sandbox("git merge -q other; cat README").OK().Prints("new\n")
	})
}

// Git notices such an edit only while the index is no newer than the file.
func TestAMaskHidesNoEditFromTheHostsGit(t *testing.T) {
	for _, flags := range [][]string{{"--mask", ".env"}, {"--mask", ".env", "--review"}} {
		u := lab.AsUser(t)
		repository(u)
		u.Sh(`git config core.trustctime false; echo K=dummy >.env; touch -d @1700000000.1 .env; git add .env; git commit -qm env
			echo K=local >.env; touch -d @1700000000.2 .env .git/index; git --no-optional-locks status -s`).Prints(" M .env\n")
		u.Sandbox("echo x >new; git add new", flags...).OK()
		if len(flags) > 2 {
			u.Run("review", "apply").OK()
		}
		u.Sh("git status -s").Prints(" M .env\nA  new\n")
	}
}
