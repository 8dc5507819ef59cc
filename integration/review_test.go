package integration

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// listTree prints all that a review must carry over.
const listTree = `find . -printf '%p %y %m %l\n' | LC_ALL=C sort; find . -type f -exec sha256sum {} + | LC_ALL=C sort`

func TestReviewHoldsEverything(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		repository(u)
		stamps := "find . -printf '%p %C@\n'; " + listTree
		before := u.Sh(stamps).Stdout
		const wipe = "rm -rf -- * .[!.]*; find . /run/aisb -path './*' ! -name .git -o -path '*/layers/*'"
		u.Sandbox(wipe, "--review").OK().Prints("").Says("review diff")
		u.Run("review", "diff").OK().Shows("deleted file mode 100644", "-read me").Omits(".git")
		u.Run("review", "discard").OK()
		u.Sh(stamps).Prints(before)
		u.Run("review", "diff").OK().Prints("").Says("no review is pending")
		u.Run("review", "apply").Fails().Says("no review is pending")

		u.Sandbox("git status -s; touch README", "--review").OK().Omits("review diff")
		u.Sh("ls ~/.local/share/aisb/reviews").Prints("")
		u.Sandbox(wipe)
		if u.Exists("README") {
			t.Error("the control removed nothing")
		}
	})
}

func TestReviewDiffAndApply(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		repository(u)
		u.Sh("echo moves >old; echo x >gone; echo x >script; ln -s old link; git add -A; git commit -qm second; " +
			"cp -a . ~/copy").OK()
		u.Sandbox(`echo three >>src/main.c; mv old new; rm gone; chmod +x script; ln -sfn new link
			printf 'no newline' >'sp ace é'; touch empty`, "--review", "--name", "one").OK()
		patch := u.Run("review", "diff").OK().
			Shows("rename from old\nrename to new", "new mode 100755", "@@ -1,2 +1,3 @@\n one\n two\n+three\n").Stdout
		u.Write("~/patch", patch)
		patched := u.In("~/copy").Sh("git apply ~/patch && rm -rf .git && " + listTree).OK().Stdout
		u.Sandbox("cp -a . /tmp/c; cd /tmp/c; rm -rf .git; "+listTree, "--review").OK().Prints(patched).
			Says("continuing the review one")

		u.Sandbox(`printf '\0\1' >binary; printf '\033[2J\n' >.envrc
			git add -A; git commit -qm third; git branch config`, "--review").OK()
		u.Sandbox("ls new", "--review", "--name", "apart").Fails()
		u.Run("review", "diff", "one").OK().Shows("Binary files /dev/null and b/binary differ").
			Says("refs/heads/main", "may execute", ".envrc")
		u.Terminal(lab.Runtime, "review", "diff", ".envrc").Wait().OK().Shows(`\x1b[2J`).Omits("\x1b")
		u.In("src").Run("review", "apply", "main.c").OK().Says("applied 1 change", "still holds")
		u.Sh("git status -s; echo four >>src/main.c").Prints(" M src/main.c\n")
		u.Sandbox("tail -n1 src/main.c", "--review").Prints("four\n")
		u.Run("review", "apply", "--", "nothing").Fails().Says("no change at")
		u.Run("review", "apply").OK().Omits("held back", "still holds")
		u.Sh("git fsck --strict && git log --format=%s config && git status -s; find . ! -uid $(id -u); " +
			"ls ~/.local/share/aisb/reviews").OK().
			Prints("third\nsecond\nfirst\n M src/main.c\n")
	})
}

func TestReviewMeetsTheHostsChanges(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		victim := u.Mkdir("~/victim")
		for name, host := range map[string]string{
			"edited": "echo host >d/a", "removed": "rm d/a", "made": "echo host >d/new",
			"added to a deleted directory": "echo host >gone/b",
			"linked":                       "mv d ~/victim/d; ln -s ~/victim/d d",
			"times kept":                   "cp -p d/a ~/a; echo hst >d/a; touch -r ~/a d/a",
		} {
			for _, during := range []bool{false, true} {
				u.Sh("rm -rf * ~/victim/*; mkdir d gone; echo old | tee d/a gone/a other").OK()
				p := u.Start(lab.SandboxArgs("echo box | tee d/a d/new other; rm -r gone; "+idle, "--review")...)
				p.Await("ready")
				if during {
					u.Sh(host).OK()
					u.Run("review", "apply").Fails().Says("still at work")
				}
				p.Signal(syscall.SIGTERM)
				p.Wait()
				if !during {
					u.Sh(host).OK()
				}
				before := u.Sh(listTree + "; cd " + victim + "; " + listTree).Stdout
				if r := u.Run("review", "apply").Fails(); !strings.Contains(r.Stderr, "nothing was applied") {
					t.Fatalf("%s: %v", name, r)
				}
				u.Sh(listTree + "; cd " + victim + "; " + listTree).Prints(before)
				u.Run("review", "apply", "other").OK()
				u.Run("review", "discard").OK()
			}
		}
		u.Sh("rm -rf * ~/victim/*; mkdir d; echo old | tee a b c d/f").OK()
		u.Sandbox("echo box | tee a b c d/f", "--review").OK()
		u.Sh("echo host | tee a b; touch c; mv d ~/victim; ln -s ~/victim/d d").OK()
		u.Run("review", "discard", "a").OK()
		u.Run("review", "apply", "--force", "b", "d/f").OK()
		u.Run("review", "apply").OK()
		u.Sh("cat a b c d/f ~/victim/d/f").Prints("host\nbox\nbox\nbox\nold\n")
	})
}

func TestReviewWhenBothSidesUseGit(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		repository(u)
		commit := func(name string) string { return "echo x >" + name + "; git add -A; git commit -qm " + name }
		id := detach(t, u, "--review")
		u.Run("exec", id, "sh", "-c", commit("one")+"; touch .git/index.lock").OK()
		u.Sh("touch README; git status -s").Prints("")
		u.Run("delete", "--force", id).OK()
		u.Run("review", "discard", "").Fails().Says("empty")
		u.Run("review", "apply", ".git/refs").OK()
		u.Sh("git log --format=%s").Prints("one\nfirst\n")
		u.Run("review", "apply").OK()

		u.Sandbox(commit("theirs"), "--review").OK()
		u.Sh(commit("ours")).OK()
		u.Run("review", "apply", "--force", ".git").Fails().Says("--branch NAME")
		u.Run("review", "apply", "--branch", "agent").OK()
		u.Run("review", "discard").OK().Says("discarded the review")
		u.Sh("git merge -q --no-edit agent && git fsck && ls").OK().Prints("README\none\nours\nsrc\ntheirs\n")
	})
}

func continueReview(u *lab.User, flags ...string) {
	flags = append(flags, "--review")
	u.Sandbox("echo s >staged; git add staged; git config core.pager own", flags...).OK()
	u.Sh("echo more >>README; git commit -qam host; git tag v1; git gc -q; git config core.editor host").OK()
	u.Sandbox("git status -s; git tag; git config core.editor; git commit -qm sandbox; git gc -q --prune=now", flags...).
		OK().Prints("A  staged\nv1\nhost\n")
	u.Run("review", "diff").OK().Says(".git/refs/heads/main is modified", " sandbox\n").Omits(" first\n")

	// What is discarded is gone from the next run too.
	u.Run("review", "discard", ".git/refs", ".git/index").OK()
	u.Sandbox("git status -s; git add -A; git commit -qm again; git stash list", flags...).Prints("?? staged\n")
	u.Run("review", "apply").OK()
	u.Sh("git log --format=%s; git status -s; git show :README; git fsck --no-dangling").OK().
		Prints("again\nhost\nfirst\nread me\nmore\n")
}

func TestContinuedReviewStartsFromTheHost(t *testing.T) {
	lab.Each(t, func(_ *testing.T, u *lab.User) {
		repository(u)
		continueReview(u)
	})
}

func TestReviewHoldsBackAForgedIndex(t *testing.T) {
	u := lab.AsUser(t)
	u.Sandbox("git init -q a; git init -q b; cd a; mkdir xx; touch xx/f; git add xx; "+
		"sed s,xx/f,../f, .git/index >../b/.git/index",
		"--review").OK()
	u.Run("review", "apply").OK().Says("held back", "b/.git/index")
	u.Sh("ls */.git/index").Prints("a/.git/index\n")
}

func TestReviewOfARemovedDirectory(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u.Sh("mkdir -p a/b c; echo old | tee a/b/f a/b/g c/f").OK()
		u.Sandbox("rm -r a c; mkdir c; echo new >c/new", "--review").OK()
		u.Sh("mkdir a/made").OK()
		u.Run("review", "apply").Fails().Says("a/made")
		u.Run("review", "discard", "a/made", "a/b/f").OK()
		u.Run("review", "apply", "c/new").OK()
		u.Write("c/new", "newer\n")
		const all, want = "find . | sort; cat c/new", ".\n./a\n./a/b\n./a/b/f\n./a/made\n./c\n./c/new\nnewer\n"
		u.Sandbox(all, "--review").Prints(want)
		u.Run("review", "apply").OK()
		u.Sh(all).Prints(want)
	})
}

func TestReviewHoldsBackHooks(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		repository(u)
		u.Write(".env", "hush")
		u.Write("policy.toml", "")
		u.Sandbox(`cat .env; git init -q sub; (cd sub; git commit -q --allow-empty -m x); git add sub 2>/dev/null; ! echo >policy.toml
			for repo in . sub; do (cd $repo; git config core.fsmonitor 'touch ~/ran'
				printf '#!/bin/sh\ntouch ~/ran' >.git/hooks/pre-commit; chmod +x .git/hooks/*); done
			echo ../x >.git/commondir; echo work >file`, "--review", "--mask", ".env", "--policy", "policy.toml").OK().
			Prints("")
		u.Run("review", "diff", ".git/config").OK().Shows("+\tfsmonitor")
		u.Run("review", "apply", ".git").OK().
			Says("kept for this project's sandboxes", " .git/config", " .git/hooks/pre-commit")
		for _, paths := range [][]string{nil, {"."}, {"sub/.git"}} {
			u.Run(append([]string{"review", "apply", "--"}, paths...)...).OK().
				Says("held back", "sub/.git/config", "sub/.git/hooks/pre-commit")
		}
		u.Sh("git status -s && git add file && git commit -qm second && test ! -e ~/ran && test ! -e .git/commondir").OK()
		u.Run("review", "discard").OK()

		// Named, they are the user's own choice.
		u.Sandbox("git config core.fsmonitor; echo >>.git/hooks/pre-commit; git config core.pager own", "--review").
			Prints("touch ~/ran\n")
		u.Run("review", "apply", ".git/hooks", ".git/config").OK()
		u.Sh("git config core.pager; git config core.fsmonitor").Prints("own\n")
		u.Sh("git commit -q --allow-empty -m third && test -e ~/ran").OK()
	})
}

func TestReviewTakesNoLinkForADeletedHook(t *testing.T) {
	u := lab.AsUser(t)
	repository(u)
	u.Sh("cd .git/hooks; echo mine | tee pre-commit >pre-push").OK()
	u.Sandbox("cd .git/hooks; ln -sf ../../check.sh pre-commit; rm pre-push", "--review").OK()
	u.Run("review", "apply", ".git/hooks/pre-push").OK()
	u.Run("review", "apply", ".git/hooks/pre-commit").Fails().Says(`is a link to "../../check.sh"`)
	u.Sh("test ! -e .git/hooks/pre-push && cat .git/hooks/pre-commit").OK().Prints("mine\n")
	u.Run("review", "diff", ".git/hooks/pre-commit").OK().Shows("-mine", "+a link to ../../check.sh")
	u.Run("review", "discard").OK()
}

func TestReviewInALinkedWorktree(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		repository(u)
		u.Sh("git worktree add -q ../side").OK()
		side := u.In("~/side")
		side.Sandbox("echo x >file; git add file; git commit -qm second; git config core.pager evil", "--review").OK()
		u.Sh("git log --format=%s side").Prints("first\n")
		side.Run("review", "apply").OK().Says("held back", "../project/.git/config")
		side.Sh("git log --format=%s; git status -s; git config core.pager").Prints("second\nfirst\n")
	})
}

func TestApplyAfterACrash(t *testing.T) {
	u := lab.AsUser(t)
	u.Sh("for i in $(seq 300); do mkdir d$i; echo old | tee f$i d$i/f; done").OK()
	want := u.Sandbox("for i in $(seq 300); do rm -r d$i f$i; mkdir f$i; "+
		"echo $i | tee d$i f$i/f >/dev/null; done; "+listTree, "--review").OK().Stdout
	for _, sign := range []string{"! -e d5/f", "-d f100", "-f d150", "-f f200/f"} {
		u.Sh("aisb-runtime review apply & while kill -0 $! && ! test " + sign + "; do :; done; kill -KILL $!; wait $!").
			Exits(killed)
	}
	u.Run("review", "apply").OK()
	u.Sh(listTree).Prints(want)
}

// randomEdits returns a script of edits to a few names, so that they meet.
func randomEdits(r *rand.Rand, n int) string {
	path := func() string {
		parts := make([]string, 1+r.IntN(3))
		for i := range parts {
			parts[i] = []string{"a", "b", "c c", "\xff"}[r.IntN(4)]
		}
		return "'" + strings.Join(parts, "/") + "'"
	}
	edits := []string{
		"echo %[3]d >%[1]s", "echo %[3]d >>%[1]s", `printf '\0%[3]d' >%[1]s`, "mkdir -p %[1]s", "mkdir -p %[1]s",
		"mkdir -p %[1]s; echo %[3]d >%[1]s/a",
		"rm -rf %[1]s", "rm -rf %[1]s; mkdir %[1]s", "mv -T %[1]s %[2]s", "cp -rT %[1]s %[2]s", "ln -sfT %[2]s %[1]s",
		"ln -T %[1]s %[2]s",
		"chmod 700 %[1]s", "chmod 555 %[1]s", "chmod 775 %[1]s", "touch %[1]s",
	}
	script := "exec 2>/dev/null\n"
	for range n {
		script += fmt.Sprintf(edits[r.IntN(len(edits))]+" # %[1]s %[2]s %[3]d\n", path(), path(), r.IntN(3))
	}
	return script
}

func TestApplyYieldsWhatTheSandboxSaw(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		for seed := range uint64(12) {
			r := rand.New(rand.NewPCG(seed, uint64(u.UID)))
			in := u.In(u.Mkdir(fmt.Sprint("~/seed", seed)))
			in.Sh(randomEdits(r, 60))
			in.Sandbox(randomEdits(r, 30), "--review")
			if r.IntN(2) == 0 {
				in.Run("review", "apply", "a") // there may be no change there
			}
			saw := in.Sandbox(randomEdits(r, 30)+listTree, "--review")
			in.Run("review", "diff").OK()
			if saw.Stdout != in.Sh(listTree).Stdout {
				in.Run("review", "apply").OK()
			}
			in.Sh(listTree).Prints(saw.Stdout)
			in.Run("review", "ls", "--json").Prints("[]\n")
		}
	})
}

func TestReviewOfClosedFiles(t *testing.T) {
	u := lab.AsUser(t)
	u.Sandbox("mkdir d; echo x >d/f; chmod 0 d/f d", "--review").OK().Says("review diff")
	u.Sandbox("stat -c %a d", "--review").OK().Prints("0\n")
	u.Run("review", "diff").OK().Shows("+x")
	u.Run("review", "apply").OK()
	u.Sh("stat -c %a d; chmod 700 d; stat -c %a d/f").Prints("0\n0\n")
}
