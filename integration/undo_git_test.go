package integration

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// listGit prints all of a repository that an undo must put back.
const listGit = `git symbolic-ref -q HEAD; git rev-parse HEAD; git for-each-ref; git ls-files -sv; git stash list --format='%H %gs'
	ls -d .git/MERGE_HEAD .git/CHERRY_PICK_HEAD .git/rebase-* 2>/dev/null; git fsck --no-dangling; `

// randomGitWork returns a script of commands on a few names, so that they meet.
func randomGitWork(r *rand.Rand, n int) string {
	commands := []string{
		"echo %[2]d >>%[1]s", "echo %[2]d >%[1]s; git add -A", "rm -f %[1]s", "git rm -qf %[1]s",
		"echo %[2]d >%[1]s; git add -A; git commit -qm %[2]d", "echo %[2]d >a; git commit -qam %[2]d",
		"git commit -q --amend -m %[2]d", "git branch %[1]s", "git branch %[1]s/x", "git branch -qD %[1]s",
		"git branch -M %[1]s",
		"git checkout -q %[1]s --", "git checkout -qb %[1]s", "git checkout -q --detach", "git tag -f t%[1]s",
		"git tag -d t%[1]s",
		"git reset -q --hard HEAD~", "git merge -q --no-edit %[1]s", "git rebase -q %[1]s", "git cherry-pick %[1]s",
		"echo %[2]d >s; git stash -qu", "git stash drop -q", "git stash drop -q 1", "git stash clear", "git pack-refs --all",
		"git clean -qfd", "git update-index --assume-unchanged %[1]s", "git update-index --skip-worktree %[1]s",
	}
	script := "{\n"
	for range n {
		script += fmt.Sprintf(commands[r.IntN(len(commands))]+" # %[1]s %[2]d\n", string(rune('a'+r.IntN(3))), r.IntN(1000))
	}
	return script + "} >/dev/null 2>&1\n"
}

func TestUndoYieldsTheRefsThatWereThere(t *testing.T) { undoYieldsRefs(t, 2) }

func undoYieldsRefs(t *testing.T, seeds uint64) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		for seed := range seeds {
			r := rand.New(rand.NewPCG(seed, uint64(u.UID)))
			in := u.In(u.Mkdir(fmt.Sprint("~/seed", seed)))
			repository(in)
			before := in.Sh(randomGitWork(r, 30) + listGit + listFiles).Stdout
			script := randomGitWork(r, 20)
			if seed%2 == 0 {
				in.Sandbox(script + "touch ran").OK()
			} else {
				in.Sandbox(script+"touch ran", "--review").OK()
				in.Run("review", "apply").OK()
			}
			after := in.Sh(listGit + listFiles).Stdout
			for _, want := range []string{before, after, before} {
				in.Run("undo").OK()
				in.Sh(listGit + listFiles).Prints(want)
			}
			if t.Failed() {
				t.Fatalf("seed %d ran %s", seed, script)
			}
		}
	})
}

func TestUndoLeavesTheHostsRefs(t *testing.T) {
	u := lab.AsUser(t)
	repository(u)
	commit := func(name string) string { return "git commit -q --allow-empty -m " + name + "; " }
	advance := func(branch, name string) string {
		return fmt.Sprintf("git branch -f %s $(git commit-tree -p %[1]s -m %s HEAD^{tree}); ", branch, name)
	}
	u.Write(".git/hooks/reference-transaction", "#!/bin/sh\ntouch ~/ran\n")
	u.Sh("for b in gone later shared; do git branch $b; done; git config core.fsmonitor 'touch ~/ran; false'; " +
		"test -e ~/ran").OK()
	p := u.Start(lab.SandboxArgs(idle, "--name", "box")...)
	p.Await("ready")
	u.Sh("git branch mine; " + commit("host")).OK()
	inside := func(script string) { u.Run("exec", "box", "sh", "-ec", script).OK() }
	inside("git branch -qD gone; git tag new; " +
		"echo x >f; git add f; " + commit("box") + advance("later", "box") + advance("shared", "box"))
	u.Sh(advance("shared", "host")).OK()
	inside(advance("shared", "again"))
	p.Signal(syscall.SIGTERM)
	p.Wait()
	u.Sh(advance("later", "host") + "echo x >staged; git add staged; rm ~/ran").OK()
	u.Run("undo", "--dry-run").Exits(1).Says(".git/refs/heads/gone: none to", ".git/index: f")
	u.Run("undo").Exits(1).Says("conflict with later changes:\naisb-runtime:   .git/refs/heads/later\n" +
		"aisb-runtime:   .git/refs/heads/shared\n")
	u.Sandbox("true").OK()
	u.Sh("ls ~/ran; git for-each-ref --format='%(refname:short) %(subject)'; git status -s").
		Prints("gone first\nlater host\nmain host\nmine first\nshared again\nA  staged\n")
}

func TestUndoInAWorktreeAndASubmodule(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		repository(u)
		u.Sh("git worktree add -q ../side; git submodule -q add ~/project sub; git commit -qm sub").OK()
		const work, list = "git rm -q README; git commit -qm gone", "git log --format=%s; git status -s; ls"
		for dir, in := range map[string]*lab.User{"sub": u, ".": u.In("~/side")} {
			before := in.Sh("cd " + dir + "; " + list).Stdout
			in.Sandbox("cd " + dir + "; " + work).OK()
			in.Run("undo").OK()
			in.Sh("cd " + dir + "; " + list).Prints(before)
		}
	})
}

func TestUndoKeepsTheHostsStash(t *testing.T) {
	u := lab.AsUser(t)
	repository(u)
	id := detach(t, u)
	u.Sh("echo mine >>README; git stash -qm mine").OK()
	const stashes = "echo 1 >>src/main.c; git stash -q; git stash pop -q; git stash -qm theirs"
	u.Run("exec", id, "sh", "-c", stashes).OK()
	u.Run("delete", "--force", id).OK()
	u.Run("undo").OK().Says("2 entries to 1")
	u.Sh("git stash list --format=%s").Prints("On main: mine\n")
}

func TestUndoMovesBackWhatItHasNoCopyOf(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		repository(u)
		u.Write(".gitignore", "*.db\ndist\ncache\n")
		u.Write("dist/bundle", "built")
		before := u.Sh("head -c 2000000 /dev/zero >src/dev.db; " + listFiles).OK().Stdout
		u.Sandbox("git mv src lib; mv dist out").OK().Omits("deleted")
		after := u.Sh(listFiles).Stdout
		u.Run("undo").OK().Says("lib/dev.db to src/dev.db", "out/ to dist/")
		u.Sh(listFiles).Prints(before)
		u.Run("undo").OK()
		u.Sh(listFiles).Prints(after)

		// A new directory may get the inode of one that is gone.
		u.Mkdir("cache")
		u.Sandbox("rmdir cache; mkdir new").OK().Says("not in its checkpoint: cache/")
		u.Run("undo").Exits(1).Omits("moved back")
		u.Sh(listFiles).Prints(after)
	})
}

// removeLeftovers runs the commands that an undo has printed.
func removeLeftovers(u *lab.User, undone lab.Result) {
	for line := range strings.Lines(undone.Stderr) {
		if _, command, ok := strings.Cut(line, "; to remove: "); ok {
			u.Sh(command).OK()
		}
	}
}

func TestUndoNamesWhatItLeaves(t *testing.T) {
	const work = `set -e; git worktree add -q .worktrees/hot -b hot; git -C .worktrees/hot commit -q --allow-empty -m hot
		git worktree add -q 'in sight' -b seen; git submodule -q add "file://$PWD" lib
		git remote add origin https://a.test/r.git; git update-ref refs/remotes/origin/main HEAD; git branch -qu origin/main`
	const list = listGit + "git worktree list; cat .git/config; ls -A . .git/modules/*; git status -sb"
	named := []string{
		".git/config: remote.origin.url: https://a.test/r.git to none", "submodule lib;",
		"worktree .worktrees/hot, and its branch hot;", "worktree in sight, and its branch seen;",
	}
	for _, flags := range [][]string{nil, {"--review"}} {
		t.Run(fmt.Sprint(flags), func(t *testing.T) {
			lab.Each(t, func(_ *testing.T, u *lab.User) {
				u.Write(".gitignore", ".worktrees\n")
				repository(u)
				before := u.Sh(list).Stdout
				for range 2 { // nothing is in the way of the same work
					u.Sandbox(work, flags...).OK()
					if flags != nil {
						u.Run("review", "apply").OK()
					}
					undone := u.Run("undo").OK().Says(named...)
					u.Run("undo").OK().Omits("to remove")
					u.Sh("git remote get-url origin; git rev-parse --abbrev-ref @{u}").
						Prints("https://a.test/r.git\norigin/main\n")
					u.Run("undo").OK().Says(named...)
					u.Sh("git remote; git status -sb; git log -1 --format=%s hot; git worktree list | grep -c 0000000").
						Prints("## main\nhot\n0\n")
					removeLeftovers(u, undone)
					u.Sh(list).Prints(before)
				}
			})
		})
	}
}

func TestUndoOfASubmodulesCheckout(t *testing.T) {
	u := lab.AsUser(t)
	repository(u)
	u.Sh(`git submodule -q add "file://$PWD" lib; git commit -qm lib; git submodule -q deinit lib`).OK()
	u.Sandbox("git submodule -q update --init").OK()
	u.Run("undo").OK().Omits("worktree", "to remove")
	u.Sh("rm -rf .git/modules").OK()
	u.Sandbox("git submodule -q update --init").OK()
	u.Run("undo").OK().Says("rm -rf " + u.Path(".git/modules/lib")).Omits("worktree")
}

func TestUndoLeavesWhatTheHostHasTakenUp(t *testing.T) {
	u := lab.AsUser(t)
	repository(u)
	u.Sandbox("git branch topic; git remote add fork https://a.test/fork; git remote add spare https://a.test/spare").OK()
	u.Sh("git worktree add -q ../side topic; git remote set-url fork https://a.test/mine").OK()
	u.Run("undo").Exits(1).Says("refs/heads/topic, which a worktree has checked out", "remote.fork.url")
	u.Sh("git -C ../side log --format=%s; git config --get-regexp ^remote").
		Prints("first\nremote.fork.url https://a.test/mine\nremote.fork.fetch +refs/heads/*:refs/remotes/fork/*\n")
}

func TestASwitchDeletesNothing(t *testing.T) {
	eachForm(t, func(_ *testing.T, u *lab.User) {
		u.Sh("git branch old; echo x >new; git add new; git commit -qm new").OK()
		for _, c := range []struct {
			host, script string
			deletes      bool
		}{
			{"", "git switch -q old", false},
			{"", "git switch -q --detach HEAD~", false},
			{"", "git switch -q old; git commit -q --allow-empty -m more", false},
			{"", "git switch -q old; git rm -q README; git commit -qm gone", true},
			{"", "git switch -q old; git branch -qD main", true},
			{"", "git rm -q new; git commit -qm gone", true},
			{"", "git switch -qc topic; git rm -q new; git commit -qm gone; git tag done", true},
			{"", "git reset -q --hard old", true},
			{"", "git rm -q new; git commit -qm gone; git switch -q old", true},
			{"echo draft >>new", "git switch -qf old", true},
		} {
			u.Sh(c.host).OK()
			if ran := u.Sandbox(c.script).OK(); c.deletes {
				ran.Says("the run deleted 1 file")
			} else {
				ran.Omits("deleted")
			}
			u.Run("undo").OK()
			u.Sh("git branch --show-current; ls").Prints("main\nREADME\nnew\nsrc\n")
		}
	})
}

func TestUndoPutsBackTheMarksOfTheIndex(t *testing.T) {
	lab.Each(t, func(_ *testing.T, u *lab.User) {
		u.Write("local", "shared\n")
		repository(u)
		const list = "git ls-files -v; git status -s; cat local"
		for _, format := range []string{"--no-split-index", "--split-index"} {
			before := u.Sh("echo mine >local; git update-index --skip-worktree local; " +
				"git update-index " + format + "; " + list).
				OK().Shows("S local").Stdout
			u.Sandbox("git rm -q --cached --sparse local; echo x >new; git add -N new; "+
				"git update-index --assume-unchanged README; git update-index --skip-worktree src/main.c; echo x >>README").
				OK().Says(`marked "README"`, "git ls-files -v")
			u.Sh(list).Shows("h README", "S src/main.c", " A new")
			u.Run("undo").OK()
			u.Sh(list).Prints(before)
			u.Sandbox("echo x >new; git add new; git rm -qf new").OK().Omits("marked")
		}
	})
}

func TestAMarkIsNamedAlsoIfItsFileIsAway(t *testing.T) {
	u := lab.AsUser(t)
	repository(u)
	u.Sandbox("rm README; git update-index --skip-worktree README; echo hidden >README").OK().Says(`marked "README"`)
}
