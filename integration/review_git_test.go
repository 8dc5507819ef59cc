package integration

import (
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

func TestReviewGoesOnAfterAMerge(t *testing.T) {
	const (
		commits = `seq 9 >new; echo 1 | tee staged >>README; echo 1 >>clash; echo 1 >>undone; git rm -qr src
			git add -A; git commit -qm sandbox
			echo 10 >>new; echo 2 >>README; echo 2 >staged; git add staged; echo 0 >undone; mkdir src; echo 2 >src/main.c`
		merge  = "git merge -q --no-edit box"
		status = " M README\n M new\nM  staged\n M undone\n?? src/\n"
	)
	for name, c := range map[string]struct{ first, host, merge, says string }{
		"both commit": {"", "echo x >host; git add -A; git commit -qm host", merge, "both sides have committed"},
		"by hand": {
			"", "echo x >>clash; git commit -qam host", merge + "; echo both >clash; git commit -qam merged",
			"both sides have committed",
		},
		"two branches": {
			"git commit -q --allow-empty -m early; git switch -qc topic; ", "git commit -q --allow-empty -m host", merge,
			"both sides have committed",
		},
		"switched": {"", "git switch -qc elsewhere", merge, "switched away from main"},
	} {
		t.Run(name, func(t *testing.T) {
			lab.Each(t, func(_ *testing.T, u *lab.User) {
				u.Write("clash", "0\n")
				u.Write("undone", "0\n")
				repository(u)
				u.Sandbox(c.first+commits, "--review").OK()
				branch := u.Sh(c.host + "; git branch --show-current").OK().Stdout
				u.Run("review", "apply").Fails().Says(c.says, "--branch NAME")
				u.Run("review", "apply", "--branch", "box").OK()
				u.Run("review", "apply").Fails().Says("git merge the branch").Omits("--branch NAME")
				head := u.Sh("{ " + c.merge + "; } >&2; sed -i s/^1$/one/ new; git rev-parse HEAD").OK().Stdout
				if u.Rootless() { // another run starts from the merge too
					u.Sandbox("git rev-parse HEAD; git status -s", "--review").OK().Prints(head + status)
				}
				u.Run("review", "apply").OK().Omits("still holds")
				u.Sh("git branch --show-current; git rev-parse HEAD; git status -s; sed -n '1p;$p' new; cat README undone").
					Prints(branch + head + status + "one\n10\nread me\n1\n2\n0\n")
			})
		})
	}
}

func TestReviewDeletesAfterAMergeWhatItHadCommitted(t *testing.T) {
	lab.Each(t, func(_ *testing.T, u *lab.User) {
		repository(u)
		u.Write("untracked", "")
		u.Sandbox(`mkdir -p dir/sub shared; touch new staged edited src/new dir/sub/new shared/new; git add -A
			git commit -qm sandbox; git rm -q staged; rm -r new edited src/new dir shared`, "--review").OK()
		u.Sh("mkdir ../shared; touch ../shared/host; git commit -q --allow-empty -m host").OK()
		u.Run("review", "apply", "--branch", "box").OK()
		u.Sh("rm untracked; mv ../shared .; git merge -q --no-edit box; echo host >edited").OK()
		u.Run("review", "apply").Fails().Says("  edited\n")
		u.Run("review", "discard", "edited").OK()
		u.Run("review", "apply").OK().Omits("still holds")
		u.Sh("git status -s; ls").Prints(" D dir/sub/new\n M edited\n D new\n D shared/new\n D src/new\nD  staged\n" +
			"?? shared/host\nREADME\nedited\nshared\nsrc\nuntracked\n")
	})
}

func TestReviewGoesOnAfterASquash(t *testing.T) {
	u := lab.AsUser(t)
	repository(u)
	u.Sandbox("echo x | tee gone >>README; git add -A; git commit -qm sandbox; echo x >draft; rm gone", "--review").OK()
	u.Run("review", "apply", "--branch", "box").OK()
	u.Sh("git merge -q --squash box; git commit -qm squashed").OK()
	u.Run("review", "apply").Fails().Says("review discard -- .git,")
	u.Run("review", "discard", "--", ".git").OK()
	u.Run("review", "apply").OK()
	u.Sh("git log --format=%s; git status -s").Prints("squashed\nfirst\n D gone\n?? draft\n")
}

func TestReviewTakesNoOlderCommitForMerged(t *testing.T) {
	u := lab.AsUser(t)
	repository(u)
	u.Sh("echo x >>README; git commit -qam second").OK()
	u.Sandbox("git reset -q --hard HEAD~", "--review").OK()
	u.Run("review", "apply", "--branch", "box").OK()
	u.Run("review", "apply").OK()
	u.Sh("git log --format=%s; git status -s").Prints("first\n")
}

func TestReviewWhenTheHostHasSwitched(t *testing.T) {
	u := lab.AsUser(t)
	repository(u)
	u.Sandbox("echo x >>README; git commit -qam sandbox", "--review").OK()
	u.Sh("git switch -qc elsewhere").OK()
	u.Run("review", "apply").Fails().Says("the host has switched away from main", "git switch main,").Omits("--force")
	u.Run("review", "apply", "--force", ".").Fails().Says("switched away")
	u.Sh("git switch -q main").OK()
	u.Run("review", "apply").OK()
	u.Sh("git status -s; git branch --format='%(refname:short) %(subject)'").Prints("elsewhere first\nmain sandbox\n")

	u.Sandbox("echo y >>README; git add README", "--review").OK()
	u.Sh("git switch -qc third").OK()
	u.Run("review", "apply").Fails().Says("git switch main,", "review discard -- .git/index").Omits("--branch")
	u.Run("review", "discard", "--", ".git/index").OK()
	u.Run("review", "apply").OK()
	u.Sh("git status -s").Prints(" M README\n")
}

func TestDiffShowsTheHostsMergeState(t *testing.T) {
	u := lab.AsUser(t)
	repository(u)
	u.Write(".git/MERGE_MSG", "kept\nold\n")
	u.Sandbox("printf 'kept\\nnew\\n' >.git/MERGE_MSG", "--review").OK()
	u.Run("review", "diff", "--", ".git/MERGE_MSG").OK().Shows(" kept\n-old\n+new\n")
	u.Run("review", "discard").OK()
}

func TestReviewKeepsACheckoutSparse(t *testing.T) {
	u := lab.AsUser(t)
	u.Write("docs/page", "1\n")
	repository(u)
	u.Sh("git switch -qc other; echo 2 >docs/page; git commit -qam two; git switch -q main; git sparse-checkout set src").OK()
	u.Sandbox("git merge -q other", "--review").OK()
	u.Sh("echo x >host; git add host").OK()
	u.Run("review", "apply").OK().Omits("marked")
	u.Sh("git status -s; git ls-files -v docs; git show :docs/page").Prints("A  host\nS docs/page\n2\n")
}

func TestReviewNamesWhatBothHaveStaged(t *testing.T) {
	u := lab.AsUser(t)
	repository(u)
	u.Sandbox("echo sandbox >>README; git add README", "--review").OK()
	u.Sh("echo host >>README; git add README").OK()
	u.Run("review", "apply").Fails().Says(".git/index, where both sides have staged README")
}

func TestReviewAppliesAfterBothHaveFetched(t *testing.T) {
	u := lab.AsUser(t)
	repository(u)
	const commit = "git -C ~/up commit -q --allow-empty -m "
	u.Sh("git clone -q . ~/up; git remote add origin ~/up; git fetch -q; " + commit + "early").OK()
	u.Sandbox("git fetch -q; git log -1 --format=%s origin/main; git commit -q --allow-empty -m sandbox",
		"--review", "--mount", "~/up").OK().Prints("early\n")
	u.Sh(commit + "late; git fetch -q").OK()
	u.Run("review", "apply").OK().Omits("still holds")
	u.Sh("git for-each-ref --format='%(subject)' refs/heads/main refs/remotes/origin/main").Prints("sandbox\nlate\n")
}
