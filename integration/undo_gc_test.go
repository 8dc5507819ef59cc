package integration

import (
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// oldWork leaves a branch, a tag, a stash and a staged change.
const oldWork = `git switch -qc side; for f in one two; do echo $f >$f; git add $f; git commit -qm $f; done; git switch -q main
	git tag -am old old $(git commit-tree -m tagged HEAD^{tree}); echo stashed >>README; git stash -q
	echo staged >>README; git add README`

const dropOldWork = "git branch -qD side; git tag -d old; git stash clear; git reset -q --hard"

// pruneAll does now what git gc does once its grace periods have passed.
const pruneAll = "git reflog expire --expire=now --all; git gc -q --prune=now"

func TestUndoAfterTheHostsGC(t *testing.T) {
	for name, drop := range map[string]func(*lab.User){
		"run": func(u *lab.User) { u.Sandbox(dropOldWork).OK() },
		"apply": func(u *lab.User) {
			u.Sandbox(dropOldWork, "--review").OK()
			u.Run("review", "apply").OK()
		},
	} {
		t.Run(name, func(t *testing.T) {
			u := lab.AsUser(t)
			repository(u)
			u.Sh("git branch control $(git commit-tree -m control HEAD^{tree}); git rev-parse control >~/control\n" +
				oldWork + "; git branch -qD control").OK()
			before := u.Sh(listGit).Stdout
			drop(u)
			u.Sh(pruneAll + " && ! git cat-file -e $(cat ~/control)").OK()
			u.Run("undo").OK()
			u.Sh(listGit).Prints(before)
			u.Sh("git fsck --no-dangling && git show :README | tail -1").Prints("staged\n")
		})
	}
}

func TestUndoGoesOnPastAPrunedStash(t *testing.T) {
	u := lab.AsUser(t)
	repository(u)
	u.Sh("for m in pruned kept; do echo $m >>README; git add README; git stash -qm $m; done").OK()
	u.Sh("git tag holder stash@{1}").OK() // so the checkpoint has no copy of it
	u.Sandbox("git stash clear").OK()
	u.Sh("git tag -d holder; " + pruneAll).OK()
	u.Run("undo").Exits(1).Says("git has pruned", "refs/stash")
	u.Sh("git stash list --format=%gs").Prints("On main: kept\n")
}

// stacked leaves the branch upper on top of the branch lower.
const stacked = `for b in lower upper; do git switch -qc $b; echo $b >$b; git add $b; git commit -qm $b; done
	git switch -q main`

func TestUndoFindsHistoryInALaterCheckpoint(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		repository(u)
		u.Sh(stacked).OK()
		u.Sandbox("git branch -qD upper", "--name", "first").OK()
		u.Sandbox("git branch -qD lower").OK()
		u.Sh(pruneAll).OK()
		u.Run("undo", "first").OK()
		u.Sh("git fsck --no-dangling && git show upper:upper upper:lower").OK().Prints("upper\nlower\n")
	})
}

func TestUndoMakesNoBranchWithoutItsHistory(t *testing.T) {
	u := lab.AsUser(t)
	repository(u)
	u.Sh(stacked).OK()
	u.Sandbox("git branch -qD upper; git tag new").OK()
	u.Sh("git branch -qD lower; " + pruneAll).OK()
	for range 2 { // the second finds the tip, which the first has unpacked
		u.Run("undo", "--dry-run").Says("pruned", "refs/heads/upper")
	}
	u.Run("undo").Exits(1).Says("pruned", "refs/heads/upper")
	u.Sh("git fsck --no-dangling && git gc -q && git tag && git branch").OK().Prints("* main\n")
}

func TestUndoBesideABrokenRef(t *testing.T) {
	u := lab.AsUser(t)
	repository(u)
	u.Sh(stacked + "; : >.git/refs/heads/empty").OK()
	u.Sandbox("git branch -qD upper; printf '%040d\\n' 7 >.git/refs/heads/junk").OK()
	u.Run("undo", "--", ".git/refs/heads/upper").OK()
	u.Sh("git show upper:upper").OK().Prints("upper\n")
}

func TestACheckpointPacksNoFileThatACommitHas(t *testing.T) {
	u := lab.AsUser(t)
	repository(u)
	const packs = "grep -l packs ~/.local/share/aisb/checkpoints/*/records/* | wc -l"
	u.Sandbox("git rm -q README; git commit -qm gone; git rm -qr src").OK()
	u.Sh(packs + "; echo staged >new; git add new").Prints("0\n")
	u.Sandbox("git rm -qf new").OK()
	u.Sh(packs).Prints("1\n")
}
