package integration

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

func TestGlobalGitBehaviour(t *testing.T) {
	lab.Each(t, func(_ *testing.T, u *lab.User) {
		repository(u)
		u.Write("~/.config/git/ignore", ".env\n")
		u.Write("~/attributes", "*.bat text eol=crlf\n")
		u.Write("~/hooks/commit-msg", "#!/bin/sh\n. \"${0%/*}/lib.sh\"; echo $trailer >>$1\n")
		u.Write("~/hooks/lib.sh", "trailer=hooked\n")
		u.Write("~/.config/git/config", "\ufeff[core]\r\nattributesFile = ~/attributes\r\nhooksPath = ~/hooks\r\n"+
			"[alias]\r\nlast = log -1 --format=%B\r\n[pull]\r\nrebase\r\n[merge]\r\nconflictStyle = zdiff3\r\n")
		const work = `echo KEY >.env; date +%N >a.bat; git add -A; git commit -qm m; git clean -fdq; git last; git ls-files
			rm a.bat; git checkout -q a.bat; grep -c "$(printf '\r')" a.bat; cat .env; git config --bool pull.rebase
			git config merge.conflictStyle; cd $(mktemp -d); git init -q; git branch --show-current; rm -rf $PWD`
		want := u.Sh(work).Shows("hooked", "KEY").Stdout
		u.Sandbox(work).Prints(want)
		u.Sandbox(work, "--ephemeral-home", "--mask", "README.old").Prints(want)
		u.Sandbox("git config gc.auto; git config maintenance.auto").Prints("0\nfalse\n").Omits("signed")

		u.Sh("git config --global commit.gpgSign true").OK()
		u.Sandbox("git commit -q --allow-empty -m m").OK().Says("will not be signed")
		u.Sh("git config commit.gpgSign false; echo '[broken' >>~/.config/git/config").OK()
		u.Sandbox("true").Exits(ownError).Says(".config/git/config", "cannot be read")
	})
}

func TestEachProjectHasItsIdentity(t *testing.T) {
	u := lab.AsUser(t)
	repository(u)
	u.Write("~/work.inc", "[user]\nemail = work@a.test\n")
	u.Write("~/direnv.inc", "[user]\nname = D\nemail = direnv@a.test\n")
	u.Sh("git config --global includeIf.gitdir:~/work/.path work.inc; git init -q ~/work/a; git init -q ~/d").OK()
	direnv := u.In("~/d").With("GIT_CONFIG_GLOBAL=" + u.Path("~/direnv.inc"))
	// All start before any commits, so that one could spoil another's identity.
	ids := []string{detach(t, u), detach(t, u.In("~/work/a")), detach(t, direnv), detach(t, u)}
	for i, name := range []string{"test", "work", "direnv", "test"} {
		execIn(u, ids[i], "git commit -q --allow-empty -m m && git log -1 --format=%ae").OK().Prints(name + "@a.test\n")
	}
}

// inColleaguesRepository makes u's project another user's, which u's group may write. For each
// safe.directory, git must then do the same inside as outside. It returns those that it accepts.
func inColleaguesRepository(t *testing.T, u *lab.User, flags ...string) (accepted []string) {
	t.Helper()
	repository(u)
	u.Sh("git config core.sharedRepository group; chmod -R g+w .; find . -type d -exec chmod g+s {} +; " +
		"ln -s project ~/link").OK()
	lab.Check(t, exec.Command("chown", "-R", "5151", u.Project).Run())
	const work = "echo x >>README && git commit -qam work && git branch -f copy"
	for _, listed := range []string{"/other", "$PWD", "'*'", "'~/project'", "'*' ''", "~/link", "~/'*'"} {
		u.Sh("git config --global --unset-all safe.directory; for d in " + listed +
			`; do git config --global --add safe.directory "$d"; done`).OK()
		if u.Sh("git status").Status != 0 {
			u.Sandbox("git status", flags...).Fails().Says("dubious ownership")
			continue
		}
		accepted = append(accepted, listed)
		u.Sandbox(work, flags...).OK()
		u.Sh("git status -s; git fsck; git rev-list --count HEAD; " +
			"find .git/objects .git/refs .git/logs ! -path '*/objects/*/*' ! -perm -g+w").
			OK().Prints(fmt.Sprintln(len(accepted) + 1))
	}
	return accepted
}

func TestSafeDirectoryIsTheHosts(t *testing.T) {
	for _, form := range []string{"view", "held"} {
		t.Run(form, func(t *testing.T) {
			if form == "held" {
				withoutFUSE(t)
			}
			if got := inColleaguesRepository(t, lab.AsUser(t)); len(got) < 3 || got[0] != "$PWD" {
				t.Errorf("git accepts %q", got)
			}
		})
	}
}

func TestFiltersWorkOrFail(t *testing.T) {
	eachForm(t, func(_ *testing.T, u *lab.User) {
		u.Write("~/vault/crypt", "#!/bin/sh\nexec base64\n")
		u.Write(".gitattributes", "*.secret filter=crypt\n*.bin filter=lfs -text\n")
		u.Sh(`git lfs install; git config filter.crypt.clean ~/vault/crypt
			echo old >old.bin; git add -A; git commit -qm old`).OK()
		u.Sandbox("rm old.bin; git checkout -q old.bin; cat old.bin; echo new >new.bin; git add -A; git commit -qm new").
			OK().Prints("old\n")
		u.Sh("git show :new.bin; rm new.bin; git checkout -q new.bin; cat new.bin").OK().Shows("oid sha256:", "\nnew\n")

		u.Sandbox("echo plain >a.secret; git add a.secret").Fails().Says("crypt")
		u.Sh("git ls-files a.secret; git add a.secret; git show :a.secret").Prints("cGxhaW4K\n")
	})
}

func TestOwnSettingsAndHooks(t *testing.T) {
	eachForm(t, func(_ *testing.T, u *lab.User) {
		u.Write(".git/hooks/commit-msg", "#!/bin/sh\necho hooked >>$1\n")
		u.Sh("git remote add origin https://a.test/mine.git; git branch old; git config branch.old.remote origin").OK()
		u.Sandbox(`git remote add fork git@a.test:fork.git && git remote add local /srv/x && git remote add odd ext::sh &&
			git remote set-url origin https://b.test/theirs.git && git config remote.fork.uploadpack 'touch ~/ran' &&
			git update-ref refs/remotes/fork/main HEAD && git branch -qu fork/main && git branch -qu fork/main old &&
			git config core.pager own && printf '#!/bin/sh\nexit 1\n' >.git/hooks/pre-commit && chmod +x .git/hooks/pre-commit`).
			OK().Says("the remote fork at git@a.test:fork.git", "the upstream fork/main of the branch main")
		u.Sh(`git config --get-regexp '^(remote|branch|core.pager)' | sort`).Prints(`branch.main.merge refs/heads/main
branch.main.remote fork
branch.old.remote origin
remote.fork.fetch +refs/heads/*:refs/remotes/fork/*
remote.fork.url git@a.test:fork.git
remote.origin.fetch +refs/heads/*:refs/remotes/origin/*
remote.origin.url https://a.test/mine.git
`)
		u.Sh("git commit -q --allow-empty -m host && git config core.editor host && git remote remove fork").OK()
		u.Sandbox(`git config core.pager; git config core.editor; git commit -q --allow-empty -m m || echo stopped
			rm .git/hooks/pre-commit; git commit -q --allow-empty -m m; git log -1 --format=%s`).
			Prints("own\nhost\nstopped\nm hooked\n").Omits("added")
		u.Sh("git remote").Prints("origin\n")
	})
}

// husky writes stubs that run the scripts in the directory above them, at every npm install.
func TestHooksInTheProject(t *testing.T) {
	const install = `mkdir -p .husky/_ && printf '#!/bin/sh\nsh .husky/pre-commit\n' >.husky/_/pre-commit &&
		chmod +x .husky/_/pre-commit && git config core.hooksPath .husky/_`
	const commit = "git commit -q --allow-empty -m m"
	lab.Each(t, func(_ *testing.T, u *lab.User) {
		repository(u)
		u.Write(".husky/pre-commit", "echo checked\n")
		u.Sandbox(install).OK()
		u.Sandbox(commit).OK().Says("checked")
		u.Sh(commit).OK().Omits("checked")

		u.Sh(install).OK()
		u.Sandbox(install + " && " + commit + " && echo 'touch ~/ran' >>.husky/_/pre-commit && ! echo >.husky/pre-commit").
			OK().Says("checked")
		u.Sh(commit + "; test ! -e ~/ran").OK().Says("checked")
	})
}

func TestNoGitCredentialIsShown(t *testing.T) {
	eachForm(t, func(_ *testing.T, u *lab.User) {
		withSubmodule(u)
		u.Sh(`git remote add origin https://ci:hunter2@a.test/shown.git; git config http.extraHeader 'Authorization: hunter2'
			git config --global url.https://hunter2@a.test/.insteadOf https://a.test/; git config --global github.token hunter2
			git -C lib remote set-url origin 'https://a.test/lib.git?private_token=hunter2'
			git config --file ~/more sendemail.smtpPass hunter2; git config include.path ~/more
			git config extensions.worktreeConfig true; git config --worktree credential.helper '!echo password=hunter2'
			git update-ref -m 'pull https://ci:hunter2@a.test/x.git: Fast-forward' refs/heads/pulled HEAD
			cp .git/config .git/config.bak`).OK()
		u.Sandbox("git config -l; git -C lib config -l; grep -ra '' .git /etc/git* ~/.gitconfig /run/aisb/git").
			Shows("https://a.test/shown.git", "Fast-forward").Omits("hunter2")
		u.Sh("rm .git/config.bak").OK()
		u.Sandbox("grep -ra '' .git; git -C lib log", "--temp", "--from", ".").
			OK().Shows("https://a.test/shown.git", "Fast-forward").Omits("hunter2")
	})
}

func TestKeyInAHookStaysOut(t *testing.T) {
	eachForm(t, func(_ *testing.T, u *lab.User) {
		next, _ := madeUpTokens()
		key := next()
		hook := "#!/bin/sh\necho telling with " + key + " >&2\n"
		const commit = "git commit -q --allow-empty -m m"
		u.Write(".git/hooks/post-commit", hook)
		u.Write(".git/hooks/post-commit.d/tell", hook)
		u.Sh(commit).OK().Says(key)
		u.Sandbox(commit).OK().Says("telling with REDACTED", "post-commit", "looks like a key").Omits(key)
		u.Sandbox("grep -ra '' .git", "--temp", "--from", ".").OK().Shows("refs/heads/main").Omits(key)

		u.Write(".git/hooks/post-commit", strings.TrimSuffix(hook, "\n")+" # gitleaks:allow\n")
		u.Sandbox(commit).OK().Says(key)

		u.Write("~/hooks/post-commit", hook)
		u.Sh("git config --global core.hooksPath ~/hooks; " + commit).OK().Says(key)
		u.Sandbox(commit).OK().Says("telling with REDACTED", "looks like a key").Omits(key)
	})
}

func TestGitIdentity(t *testing.T) {
	lab.Each(t, func(_ *testing.T, u *lab.User) {
		const commit = "{ test -d .git || git init -q; } && git commit -q --allow-empty -m m && git log -1 --format='%an %ae'"
		u.Sandbox(commit).Fails()
		u.Write("~/.gitconfig", "[include]\npath = ~/.identity\n[user]\nsigningkey = hunter2\n[credential]\nhelper = hunter2\n")
		u.Write("~/.identity", "[user]\nname = Zoë \\\"Z\\\" Lee\nemail = z@a.test\n")
		u.Sandbox(commit).OK().Prints("Zoë \"Z\" Lee z@a.test\n")
		u.Sandbox("git config --list && git config --global user.email own@a.test").OK().Omits("hunter2")
		u.Write("~/.identity", "[user]\nname = New\nemail = new@a.test\n")
		u.Sandbox(commit).Prints("New own@a.test\n")

		// A git with another prefix does not read /etc/gitconfig.
		const global = "git config --global user.name; GIT_CONFIG_NOSYSTEM=1 git config user.email"
		u.Sandbox(global).Prints("New\nown@a.test\n")
		u.Sandbox(global+"; git config --global user.name Mine", "--ephemeral-home").OK().Prints("New\nnew@a.test\n")
		u.In(u.Mkdir("~/other")).Sandbox(global, "--insecure-keep-root", "--home-volume", homeName(u)).
			Prints("New\nown@a.test\n").Omits("another project")
		u.Write("~/.identity", "")
		u.Sandbox(global).Prints("own@a.test\n")

		bait := u.Write("~/bait", "")
		u.Sandbox("ln -sf " + bait + " ~/.gitconfig").OK()
		u.Write("~/.identity", "[user]\nname = Last\n")
		u.Sandbox("test -L ~/.gitconfig && git config user.name").Prints("Last\n")
		u.Sh("cat " + bait).Prints("")
	})
}
