package integration

import (
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

func TestUndoLeavesWhatTheUserCommittedDuringTheRun(t *testing.T) {
	const (
		mine   = "echo mine >README; mkdir new; echo mine >new/file; git rm -qr src; git add README new; git commit -qm mine"
		state  = "git status -sb; git log --format=%s; cat README; find * | sort"
		theirs = "echo theirs >other; git add other; git commit -qm theirs"
	)
	for name, c := range map[string]struct{ before, host, run string }{
		"commit":            {host: mine, run: theirs},
		"no git in the run": {host: mine, run: "echo theirs >other"},
		"edited again":      {host: mine, run: "echo theirs >other; git add other; git rm -q --cached README"},
		"detached":          {before: "git switch -q --detach", host: mine, run: "echo theirs >other; git add other"},
		"pull":              {before: "git switch -qc up; " + mine + "; git switch -q main", host: "git merge -q up", run: theirs},
		"switch":            {before: "git switch -qc up; " + mine + "; git switch -q main", host: "git switch -q up", run: theirs},
		"the run branches":  {host: mine, run: "git switch -qc side; " + theirs},
	} {
		t.Run(name, func(t *testing.T) {
			u := lab.AsUser(t)
			repository(u)
			u.Sh(c.before).OK()
			id := detach(t, u)
			want := u.Sh(c.host + "; " + state).OK().Stdout
			execIn(u, id, c.run).OK()
			u.Run("delete", "--force", id).OK()
			u.Run("undo").OK().Says("you committed them", "README", "new/file")
			u.Sh(state).Prints(want)
			u.Run("undo", "--force", id, "--", "README").OK()
			u.Sh("cat README").OK().Omits("mine")
		})
	}
}

func TestUndoOfWhatBothChanged(t *testing.T) {
	const mine = "echo mine >README; git commit -qam mine"
	for name, c := range map[string]struct{ before, host, run, after, says, want string }{
		"the run edits it again": {host: mine, run: "echo theirs >>README; git commit -qam theirs", want: "mine\n"},
		"the branch has moved on": {
			host: mine, run: "echo theirs >>README; git commit -qam theirs", after: "git commit -q --allow-empty -m later",
			says: "refs/heads/main", want: "mine\nM  README\n",
		},
		"the run deletes it": {host: mine, run: "git rm -q README", want: "mine\n"},
		"the commit is taken back": {
			host: mine, run: "touch other", after: "git reset -q HEAD~", want: "read me\n",
		},
		"git converts it": {
			before: "echo 'README eol=crlf' >.gitattributes; git add -A; git commit -qm crlf; rm README; git checkout -q .",
			host:   `printf 'mine\r\n' >README; git commit -qam mine`, run: "touch other", says: "git checkout HEAD", want: "mine\r\n",
		},
		"the run drops the commit": {
			host: mine, run: "git reset -q --hard HEAD~", says: "git checkout HEAD", want: "read me\nM  README\n",
		},
	} {
		t.Run(name, func(t *testing.T) {
			u := lab.AsUser(t)
			repository(u)
			u.Sh(c.before).OK()
			id := detach(t, u)
			u.Sh(c.host).OK()
			execIn(u, id, c.run).OK()
			u.Run("delete", "--force", id).OK()
			u.Sh(c.after).OK()
			if r := u.Run("undo"); c.says == "" {
				r.OK()
			} else {
				r.Exits(1).Says("README", c.says)
			}
			u.Sh("cat README; git status -s").Prints(c.want)
		})
	}
}

func TestUndoOfACommitInAMountedRepository(t *testing.T) {
	u := lab.AsUser(t)
	repository(u)
	u.Sh("git clone -q . ~/other; git -C ~/other worktree add -q $PWD/lent").OK()
	u.Sandbox("cd lent; git rm -q README; git commit -qm gone", "--mount", u.Path("~/other")+":rw").OK()
	u.Run("undo").OK()
	u.Sh("cat lent/README").Prints("read me\n")
}

func TestUndoAndApplyKeepAFilesGroupAndAccessList(t *testing.T) {
	// The list lets a user read, and gives the file's group nothing.
	const restrict = `python3 -c 'import os, struct
entries = [(1, 6, -1), (2, 4, 0), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
os.setxattr("private", "system.posix_acl_access", struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *e) for e in entries))'`
	const show = `stat -c %a:%g private; python3 -c 'import os; print(os.getxattr("private", "system.posix_acl_access"))'`
	u := lab.AsRoot(t)
	u.Write("private", "old\n")
	want := u.Sh("chgrp 4321 private; " + restrict + "; " + show).OK().Shows("640:4321").Stdout
	u.Sandbox("echo run >>private").OK()
	u.Run("undo").OK()
	u.Sh("cat private; " + show).Prints("old\n" + want)
	want = u.Sh("chgrp 0 private; " + show).OK().Stdout // a review cannot write another group's file
	u.Sandbox("echo review >>private", "--review").OK()
	u.Run("review", "apply").OK()
	u.Sh("cat private; " + show).Prints("old\nreview\n" + want)
}

func TestUndoNamesARunThatOverlapped(t *testing.T) {
	u := lab.AsUser(t)
	u.Sandbox("touch early", "--name", "earlier").OK()
	id := detach(t, u)
	u.Sandbox("touch new", "--name", "worker").OK()
	u.Run("delete", "--force", id).OK()
	u.Run("undo", "--dry-run", id).OK().Says("at the same time", "worker").Omits("earlier")
	u.Run("undo", "--dry-run", "earlier").OK().Omits("at the same time")
}
