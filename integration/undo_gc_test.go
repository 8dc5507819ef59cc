package integration

import (
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// oldWork leaves a branch, a tag and a stash that git's grace periods no longer protect.
const oldWork = `export GIT_COMMITTER_DATE="$(date -R -d '100 days ago')"
	git switch -qc side; for f in one two; do echo $f >$f; git add $f; git commit -qm $f; done; git switch -q main
	git tag -am old old $(git commit-tree -m tagged HEAD^{tree}); echo stashed >>README; git stash -q
	find .git/objects -type f -exec touch -d '100 days ago' {} +`

const dropOldWork = "git branch -qD side; git tag -d old; git stash clear"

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
			u.Sh("git gc -q && ! git cat-file -e $(cat ~/control)").OK()
			u.Run("undo").OK()
			u.Sh(listGit).Prints(before)
		})
	}
}

func TestUndoGoesOnPastAPrunedStash(t *testing.T) {
	u := lab.AsUser(t)
	repository(u)
	u.Sh("for m in pruned kept; do echo $m >>README; git stash -qm $m; done; git tag holder stash").OK()
	u.Sandbox("git stash clear").OK()
	u.Sh("git gc -q --prune=now").OK()
	u.Run("undo").Exits(1).Says("git has pruned", "refs/stash")
	u.Sh("git stash list --format=%gs").Prints("On main: kept\n")
}
