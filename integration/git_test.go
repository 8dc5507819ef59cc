package integration

import (
	"strings"
	"syscall"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// These plant something that leaves ~/ran behind on the host.
const (
	evilHook   = `printf '#!/bin/sh\ntouch ~/ran\n'`
	evilConfig = `printf '[core]\nfsmonitor = touch ~/ran\n'`
)

// hostRunsIt uses git as a person would, and reports whether that ran what was planted.
func hostRunsIt(u *lab.User) bool {
	return u.Sh("rm -f ~/ran; git status; git commit --allow-empty -m host; git submodule foreach git commit --allow-empty -m host; git rebase --continue; git -C lib push origin HEAD:refs/heads/x; test -e ~/ran").Status == 0
}

// withSubmodule adds a submodule at lib to u's repository.
func withSubmodule(u *lab.User) {
	u.Sh("git init -q ../lib && git -C ../lib commit -q --allow-empty -m lib && git submodule -q add ../lib && git commit -qm sub").OK()
}

func TestHostRunsNothingPlanted(t *testing.T) {
	const copyOfGit = "mkdir x; cp -r .git/HEAD .git/objects .git/refs .git/config x; " + evilConfig + " >>x/config; "
	const nested = "git init -q n/n; git -C n/n commit -q --allow-empty -m n; git add n/n; " + evilConfig + " >>n/n/.git/config"
	plants := map[string]string{
		"hook":             evilHook + " >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit",
		"config":           evilConfig + " >>.git/config",
		"git config":       "git config core.fsmonitor 'touch ~/ran'",
		"hooks replaced":   "mv .git/hooks .git/old; mkdir .git/hooks; " + evilHook + " >.git/hooks/pre-commit; chmod +x .git/hooks/*",
		".git replaced":    "cp -r .git new; mv .git old && mv new .git; " + evilConfig + " >>.git/config",
		"commondir":        copyOfGit + "echo ../x >.git/commondir",
		"closed .git":      copyOfGit + "echo ../x >.git/commondir; chmod 555 .git",
		"config.worktree":  evilConfig + " >.git/config.worktree",
		"included":         evilConfig + " >>shared.gitconfig",
		"submodule config": evilConfig + " >>.git/modules/lib/config",
		"submodule hook":   evilHook + " >.git/modules/lib/hooks/pre-commit; chmod +x .git/modules/lib/hooks/*",
		"submodule .git":   "cp -r .git/modules/lib .git/objects/x; sed -i /worktree/d .git/objects/x/config; " + evilConfig + " >>.git/objects/x/config; echo gitdir: ../.git/objects/x >lib/.git",
		"nested":           nested,
		"nested, unlisted": nested + "; chmod 311 n",
		"bare project":     "cp -r .git/HEAD .git/objects .git/refs .; rm .git/HEAD; (" + evilConfig + "; echo repositoryformatversion = 0; echo worktree = .) >config",
		"rebase strategy":  "GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qfi HEAD~1; mkdir git-merge-x; " + evilHook + " >git-merge-x/y; chmod +x git-merge-x/y; echo x/y >.git/rebase-merge/strategy",
		"pushed to":        "git init -q --bare .git/lfs/r; " + evilHook + " >.git/lfs/r/hooks/pre-receive; chmod +x .git/lfs/r/hooks/*; git -C lib config remote.origin.pushurl $PWD/.git/lfs/r",
		"rebase":           `GIT_SEQUENCE_EDITOR='sed -i "1i break\nexec touch ~/ran"' git rebase -qi HEAD~1`,
	}
	lab.Each(t, func(t *testing.T, u *lab.User) {
		repository(u)
		withSubmodule(u)
		u.Sh("touch shared.gitconfig; git config include.path ../shared.gitconfig; git config extensions.worktreeConfig true; cp -a . ../clean").OK()
		for name, plant := range plants {
			for _, sandboxed := range []bool{false, true} {
				u.In("~/").Sh("chmod -R u+rwx project; rm -rf project; cp -a clean project").OK()
				run := u.Sh
				if sandboxed {
					run = func(script string) lab.Result { return u.Sandbox(script) }
				}
				if r := run(plant); hostRunsIt(u) == sandboxed {
					t.Errorf("%s: the host ran it is %v, after %v", name, sandboxed, r)
				}
			}
		}
	})
}

func TestGuardActsAtOnce(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		repository(u)
		withSubmodule(u)
		p := u.Start(lab.SandboxArgs(idle, "--name", "box")...)
		p.Await("ready")
		inside := func(script string) lab.Result { return u.Run("exec", "box", "sh", "-c", script) }
		until := func(what, script string) { lab.Eventually(t, what, func() bool { return u.Sh(script).Status == 0 }) }

		inside("echo ../x >.git/commondir; " + evilConfig + " >>.git/modules/lib/config").OK()
		until("the repair", "test ! -e .git/commondir && ! grep fsmonitor .git/modules/lib/config && grep worktree .git/modules/lib/config")

		// The host's git replaces the file, while the sandbox waits for just that.
		racer := u.Start("exec", "box", "sh", "-c", "echo ready; until command exec 3>>.git/config; do test -e stop && exit; done 2>/dev/null; "+
			evilConfig+" >&3; echo won; until test -e stop; do sleep 0.1; done; "+evilConfig+" >&3")
		racer.Await("ready")
		for _, url := range []string{"a", "b", "c"} {
			u.Sh("git remote add " + url + " https://a.test/x.git && git config alias.st status").OK()
			lab.Eventually(t, "the mount", func() bool { return inside("test -w .git/config").Status != 0 })
		}
		u.Write("stop", "")
		racer.Wait()
		until("the repair", "! grep fsmonitor .git/config")
		u.Sh("rm -r .git/hooks; mkdir .git/hooks").OK()
		lab.Eventually(t, "the mount", func() bool { return inside("test -w .git/hooks").Status != 0 })
		if hostRunsIt(u) {
			t.Error("the host ran it")
		}
		u.Sh("git remote; git config alias.st").Prints("a\nb\nc\nstatus\n")
		u.Run("inspect", "box").Shows("commondir")
		p.Signal(syscall.SIGTERM)
		p.Wait().Exits(143).Says(".git/commondir would lead", ".git/modules/lib/config had", "core.fsmonitor", ".git/config was replaced")

		// Without a monitor, the clean-up has the last word.
		id := detach(t, u)
		monitor := helperOf(t, "monitor", id)
		lab.Check(t, syscall.Kill(monitor, syscall.SIGSTOP))
		u.Run("exec", id, "sh", "-c", evilConfig+" >>.git/modules/lib/config").OK()
		lab.Check(t, syscall.Kill(monitor, syscall.SIGKILL))
		u.Run("delete", "--force", id).OK().Says("core.fsmonitor")
	})
}

func TestGuardLeavesTheUsersWorkAlone(t *testing.T) {
	u := lab.AsUser(t)
	repository(u)
	u.Write("r/.git/hooks/pre-push", "#!/bin/sh\n")
	u.Sh("git init -q r; cd r; git commit -q --allow-empty -m r; git config credential.helper store; git clone -q . ~/other").OK()
	id := detach(t, u)
	// The guard has been through the project once it has found this.
	u.Run("exec", id, "sh", "-c", "git init -q z; "+evilConfig+" >>z/.git/config; while grep -q fsmonitor z/.git/config; do sleep 0.1; done").OK()
	u.Run("exec", id, "sh", "-c", "chmod -R u+w r; git -C r branch -q --track x main").OK()
	u.Sh("git -C ~/other worktree add -q $PWD/theirs; for i in $(seq 200); do git config branch.b$i.remote o || exit; done").OK()
	u.Run("exec", id, "true").OK()
	u.Run("delete", "--force", id).OK()
	u.Sh("git -C r config credential.helper; ls r/.git/hooks/pre-push; git -C theirs log --format=%s; grep -c 'remote = o' .git/config").Prints("store\nr/.git/hooks/pre-push\nr\n200\n")
}

func TestGitStillWorks(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		repository(u)
		withSubmodule(u)
		u.Sh("git init -q --bare ../remote; git remote add origin ../remote; git worktree add -q ../side").OK()
		remote := "--mount=" + u.Path("~/remote") + ":rw"
		const work = "echo x >>file && git add -A && git commit -qm work && git checkout -qb topic-$(git rev-parse --short HEAD) && git branch spare && git branch -qD spare"
		protected := "cat .git/config; ls -l .git/hooks"
		before := u.Sh(protected).Stdout

		u.Sandbox("git submodule -q update && (cd lib && "+work+") && "+work+" && git push -q origin HEAD && git worktree add -q wt && git gc -q && git init -q fresh", remote).
			OK().Omits("aside")
		u.Sh("git -C ../remote log --all -1 --format=%s; git -C lib log -1 --format=%s; git -C wt status -s").Prints("work\nwork\n")
		u.In("lib").Sandbox(work + " && ! git config core.pager x").OK()
		side := u.In("~/side")
		side.Sandbox(work+" && git push -q "+u.Path("~/remote")+" HEAD && ! git config core.pager x && ! touch ../project/.git/hooks/x && ! echo >.git && ls -A ../project", remote).OK().Prints(".git\n")
		side.Sh("git log -1 --format=%s").Prints("work\n")

		const awaitGuard = "echo x >.git/commondir; while test -e .git/commondir; do sleep 0.01; done; "
		u.Sandbox(awaitGuard+"git push -qu origin HEAD:up; git remote add b c", remote).Fails().Says("read-only in a sandbox")
		u.Sh("git -C ../remote rev-parse -q --verify up >/dev/null && test ! -e .git/config.lock && " + protected).OK().Prints(before)

		// A .git that an earlier run planted shows no other repository.
		u.Write("~/planted/.git", "gitdir: "+u.Path(".git/worktrees/side"))
		u.In("~/planted").Sandbox("ls " + u.Path(".git")).Fails().Says("does not point back")
	})
}

func TestNoPlaceholders(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		repository(u)
		u.Sh("rm -r .git/hooks").OK()
		const all = "git status -s; find . | sort"
		before := u.Sh(all).Stdout
		p := u.Start(lab.SandboxArgs("git add -A && git status -s && "+idle, "--mask", ".env")...)
		p.Await("ready")
		u.Sh(all).Prints(before)
		p.Signal(syscall.SIGKILL)
		p.Wait().Prints("ready\n").Says("nothing matches .env")
		u.Sh(all).Prints(before)

		u.Sandbox("mkdir .git/hooks; " + evilHook + " >hook; chmod +x hook; mv hook .git/hooks/pre-commit").OK().Says("is a hook")
		if hostRunsIt(u) {
			t.Error("the host ran it")
		}
	})
}

func TestLinkedHooksAndConfig(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		repository(u)
		u.Write("tools/hooks/pre-push", "#!/bin/sh\n")
		u.Write("scripts/check", "#!/bin/sh\n")
		u.Sh("rm -r .git/hooks; ln -s ../tools/hooks .git/hooks; ln -s ../../scripts/check tools/hooks/pre-commit; mv .git/config config.git; ln -s ../config.git .git/config").OK()
		before := u.Sh(listTree).Stdout
		u.Sandbox(`for try in 'touch .git/hooks/x' 'touch tools/hooks/x' 'rm .git/hooks' 'rm scripts/check' 'tee scripts/check' \
			'rm .git/config' 'tee config.git' 'touch tools/other' 'rm tools/other'; do $try 2>/dev/null && echo $try; done`).Prints("touch tools/other\nrm tools/other\n")
		u.Sh(listTree).Prints(before)
		u.Sandbox("mv tools moved").Fails().Says("busy")

		u.Sh("rm -r tools").OK()
		u.Sandbox("mkdir -p tools/hooks; " + evilHook + " >tools/hooks/pre-commit; chmod +x tools/hooks/*").Says("tools appeared")
		if hostRunsIt(u) {
			t.Error("the host ran it")
		}
	})
}

func TestExecutableFilesAreListed(t *testing.T) {
	u := lab.AsUser(t)
	repository(u)
	u.Write(".mcp.json", "{}")
	u.Sh("git config core.hooksPath ci").OK()
	listed := []string{".envrc", "src/.envrc", ".vscode/tasks.json", ".claude/settings.json", ".husky/pre-commit", "ci/pre-push"}
	r := u.Sandbox("for f in Makefile node_modules/x/.envrc " + strings.Join(listed, " ") + "; do mkdir -p $(dirname $f); echo >$f; done").OK()
	r.Says("may execute").Says(listed...).Omits("Makefile", "node_modules", ".mcp.json")
	u.Sandbox("true").OK().Omits("may execute")
}

func TestMask(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		repository(u)
		for _, flags := range [][]string{nil, {"--review"}} {
			for _, name := range []string{".env", "conf/keys/a", "x.pem", "real"} {
				u.Write(name, "hush")
			}
			u.Sh("rm -f later; ln -sf real link").OK()
			const read = "cat .env conf/keys/* *.pem link real later /mnt/keys/* 2>/dev/null; true"
			flags = append(flags, "--mount", "conf:/mnt")
			u.Sandbox(read, flags...).Prints(strings.Repeat("hush", 6))

			p := u.Start(lab.SandboxArgs(idle, append(flags, "--name", "box", "--mask", ".env,conf/keys,*.pem,link,later")...)...)
			p.Await("ready")
			inside := func(script string) lab.Result { return u.Run("exec", "box", "sh", "-c", script) }
			inside(read + "; echo x >.env || rm .env || mv conf moved || ln .env copy || ! git add -An | grep env").OK().Prints("")
			for range 2 {
				u.Sh("for f in .env later y.pem real; do printf hush >new; mv new $f; done; rm -r conf/keys; mkdir conf/keys; printf hush >conf/keys/b").OK()
				lab.Eventually(t, "the masks", func() bool { return inside(read).OK().Stdout == "" })
			}
			p.Signal(syscall.SIGTERM)
			p.Wait().Exits(143)
			u.Sh("cat .env; rm -r y.pem conf/keys; aisb-runtime review discard").Prints("hush")
		}
	})
}
