package integration

import (
	"os"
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
	return u.Sh(`rm -f ~/ran; git status; git commit --allow-empty -m host; git -C n commit --allow-empty -m host
		git submodule foreach git commit --allow-empty -m host; git rebase --continue
		git -C lib push origin HEAD:refs/heads/x; test -e ~/ran`).Status == 0
}

// withSubmodule adds a submodule at lib to u's repository.
func withSubmodule(u *lab.User) {
	u.Sh("git init -q ../lib && git -C ../lib commit -q --allow-empty -m lib").OK()
	u.Sh("git submodule -q add ../lib && git commit -qm sub").OK()
}

// withoutFUSE makes the test host one on which sandboxes get held repositories.
func withoutFUSE(t *testing.T) {
	t.Helper()
	bindMount(t, os.DevNull, "/dev/fuse")
}

// eachForm is lab.Each in a repository, with the view and with a held repository.
func eachForm(t *testing.T, test func(*testing.T, *lab.User)) {
	for _, form := range []string{"view", "held"} {
		t.Run(form, func(t *testing.T) {
			if form == "held" {
				withoutFUSE(t)
			}
			lab.Each(t, func(t *testing.T, u *lab.User) {
				repository(u)
				test(t, u)
			})
		})
	}
}

func TestHostRunsNothingPlanted(t *testing.T) {
	const copyOfGit = "mkdir x; cp -r .git/HEAD .git/objects .git/refs .git/config x; " + evilConfig + " >>x/config; "
	const nested = "git init -q n/n; git -C n/n commit -q --allow-empty -m n; git add n/n; " + evilConfig + " >>n/n/.git/config"
	plants := map[string]string{
		"hook":       evilHook + " >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit",
		"config":     evilConfig + " >>.git/config",
		"git config": "git config core.fsmonitor 'touch ~/ran'",
		"hooks replaced": "mv .git/hooks .git/old; mkdir .git/hooks; " + evilHook + " >.git/hooks/pre-commit; " +
			"chmod +x .git/hooks/*",
		".git replaced":    "cp -r .git new; mv .git old && mv new .git; " + evilConfig + " >>.git/config",
		"commondir":        copyOfGit + "echo ../x >.git/commondir",
		"closed .git":      copyOfGit + "echo ../x >.git/commondir; chmod 555 .git",
		"config.worktree":  evilConfig + " >.git/config.worktree",
		"included":         evilConfig + " >>shared.gitconfig",
		"submodule config": evilConfig + " >>.git/modules/lib/config",
		"submodule hook":   evilHook + " >.git/modules/lib/hooks/pre-commit; chmod +x .git/modules/lib/hooks/*",
		"submodule .git": "cp -r .git/modules/lib .git/objects/x; sed -i /worktree/d .git/objects/x/config; " +
			evilConfig + " >>.git/objects/x/config; echo gitdir: ../.git/objects/x >lib/.git",
		"nested":           nested,
		"nested, unlisted": nested + "; chmod 311 n",
		"bare project": "cp -r .git/HEAD .git/objects .git/refs .; " +
			"rm .git/HEAD; (" + evilConfig + "; echo repositoryformatversion = 0; echo worktree = .) >config",
		"rebase strategy": "GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qfi HEAD~1; mkdir git-merge-x; " +
			evilHook + " >git-merge-x/y; chmod +x git-merge-x/y; echo x/y >.git/rebase-merge/strategy",
		"pushed to": "git init -q --bare .git/lfs/r; " + evilHook + " >.git/lfs/r/hooks/pre-receive; " +
			"chmod +x .git/lfs/r/hooks/*; git -C lib config remote.origin.pushurl $PWD/.git/lfs/r",
		"link":          "ln -sf $OUTSIDE/ran .git/COMMIT_EDITMSG",
		"link to a log": "rm -r .git/logs/refs; ln -sf $OUTSIDE/ran .git/logs/HEAD",
		"worktree":      "git worktree add -q wt; git add wt; " + evilConfig + " >.git/worktrees/wt/config.worktree",
		"new submodule": "git clone -q --separate-git-dir .git/modules/m lib m; " +
			"git -C m config core.worktree $PWD/m; git add m; " + evilConfig + " >>.git/modules/m/config",
		"included by ~": evilConfig + " >>mine.gitconfig",
		"hooks by ~": "mkdir .h; " + evilHook + " >.h/post-commit; chmod +x .h/*; " +
			"test $(git config core.hooksPath) = .h",
		"nested hooks by ~": "git init -q n; mkdir n/.h; " + evilHook + " >n/.h/post-commit; chmod +x n/.h/*",
		"filter's script":   evilHook + " >filter.sh; touch README",
		"rebase":            `GIT_SEQUENCE_EDITOR='sed -i "1i break\nexec touch ~/ran"' git rebase -qi HEAD~1`,
	}
	needsControl := true // which is the same for each form and user
	eachForm(t, func(t *testing.T, u *lab.User) {
		defer func() { needsControl = false }()
		withSubmodule(u)
		u.Sh(`touch shared.gitconfig mine.gitconfig; git config include.path ../shared.gitconfig
			git config extensions.worktreeConfig true; git config --global includeIf.gitdir:~/project/.path $PWD/mine.gitconfig
			echo cat >filter.sh; git config filter.f.clean 'sh filter.sh'; echo README filter=f >.git/info/attributes
			cp -a . ../clean`).OK()
		for name, plant := range plants {
			plant = "OUTSIDE=" + u.Home + "; " + plant
			u.Sh("git config --global --unset core.hooksPath")
			if strings.HasSuffix(name, "hooks by ~") {
				u.Sh("git config --global core.hooksPath .h").OK()
			}
			for _, sandboxed := range []bool{false, true} {
				if !sandboxed && !needsControl {
					continue
				}
				u.In("~/").Sh("chmod -R u+rwx project; rm -rf project; cp -a clean project").OK()
				run := u.Sh
				if sandboxed {
					run = func(script string) lab.Result { return u.Sandbox("(" + script + "); echo tried").Shows("tried") }
				}
				if r := run(plant); hostRunsIt(u) == sandboxed {
					t.Errorf("%s: the host ran it is %v, after %v", name, sandboxed, r)
				}
			}
		}
	})
}

// An editor runs git at any moment.
func TestHostNeverObeysTheSandbox(t *testing.T) {
	const plant = "mkdir x; cp -r .git/objects .git/refs x; " + evilConfig + ` >x/config; echo ready
		until test -e stop; do
			echo ../x >.git/commondir; cat x/config >>.git/config; cat x/config >.git/modules/lib/config.new
			mv .git/modules/lib/config.new .git/modules/lib/config; echo gitdir: ../x >lib/.git
		done 2>/dev/null`
	lab.Each(t, func(t *testing.T, u *lab.User) {
		repository(u)
		withSubmodule(u)
		p := u.Start(lab.SandboxArgs(plant)...)
		p.Await("ready")
		u.Sh("for i in $(seq 40); do git config core.editor vi$i && git status -s || exit; done >/dev/null; touch stop").OK()
		p.Wait()
		u.Sh("git config core.editor; test ! -e ~/ran").OK().Prints("vi40\n")
		u.Sh("sed -i /fsmonitor/d x/config*; " + evilConfig + " >>.git/modules/lib/config; git status; test -e ~/ran").OK()
	})
}

func TestNewRepositoriesAreAudited(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		p := u.Start(lab.SandboxArgs(idle, "--name", "box")...)
		p.Await("ready")
		inside := func(script string) lab.Result { return u.Run("exec", "box", "sh", "-c", script) }
		until := func(script string) { lab.Eventually(t, script, func() bool { return u.Sh(script).Status == 0 }) }
		inside("git init -q; git config pull.rebase true; echo ../x >.git/commondir; " + evilConfig + " >>.git/config").OK()
		until("test ! -e .git/commondir && ! grep fsmonitor .git/config && grep rebase .git/config")
		inside("git init -q a/b; " + evilHook + " >hook; chmod +x hook; mv hook a/b/.git/hooks/pre-commit").OK()
		until("test -e a/b/.git/hooks/pre-commit.aside-*")

		// To another run it is as new, so its settings show nothing of the host's.
		u.Write("~/other/objects/secret", "")
		inside("echo " + u.Path("~/other/objects") + " >a/b/.git/objects/info/alternates").OK()
		u.Sandbox("ls " + u.Path("~/other/objects")).Fails()
		p.Signal(syscall.SIGTERM)
		p.Wait().Exits(143).Says(".git/commondir would lead", ".git/config had", "core.fsmonitor", "is a hook")
		u.Sandbox("ls " + u.Path("~/other/objects")).Fails().Says("a sandbox may have chosen it")

		// Without a monitor, the clean-up has the last word.
		id := detach(t, u)
		monitor := helperOf(t, "monitor", id)
		lab.Check(t, syscall.Kill(monitor, syscall.SIGSTOP))
		u.Run("exec", id, "sh", "-c", "cd $(mktemp -dp .) && GIT_DIR=.git git init -q && "+evilConfig+" >>.git/config").OK()
		lab.Check(t, syscall.Kill(monitor, syscall.SIGKILL))
		u.Run("delete", "--force", id).OK().Says("core.fsmonitor")
	})
}

func TestTrackedRepositoriesAreLeftAlone(t *testing.T) {
	u := lab.AsUser(t)
	repository(u)
	u.Sh("git checkout -qb fixtures; git init -q --bare t/r.git; touch t/r.git/refs/x t/r.git/objects/x; " +
		evilConfig + " >>t/r.git/config; git add t; git commit -qm t; git checkout -q main; rm -rf t").OK()
	u.Sandbox("git checkout -q fixtures").OK().Says("t/r.git/config", "since it is tracked")
	u.Sandbox("git status -s; git checkout -q main; git checkout -q fixtures").OK().Prints("")
	u.Sh("git status -s").Prints("")
}

// The kernel takes the mount off a file that the host replaces.
func TestIncludedFileStaysReadOnly(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		repository(u)
		u.Sh("touch shared; git config include.path ../shared").OK()
		id := detach(t, u)
		u.Sh("git config --file shared core.editor vi").OK()
		lab.Eventually(t, "the mount", func() bool { return u.Run("exec", id, "test", "-w", "shared").Status != 0 })
		u.Run("exec", id, "test", "-w", "README").OK()

		// No mount stops a descriptor, so a sandbox that got one in that moment is killed.
		racer := u.Start("exec", id, "sh", "-c", "exec 3>next; echo ready; sleep 600")
		racer.Await("ready")
		u.Sh("mv next shared").OK()
		racer.Wait().Exits(killed)
		u.Run("delete", "--force", id).Says("shared was replaced", "has a writer")
	})
}

func TestGuardLeavesTheUsersWorkAlone(t *testing.T) {
	u := lab.AsUser(t)
	repository(u)
	u.Write("r/.git/hooks/pre-push", "#!/bin/sh\n")
	u.Sh("git init -q r; cd r; git commit -q --allow-empty -m r; git config credential.helper store; " +
		"git clone -q . ~/other").OK()
	id := detach(t, u)
	// The guard has been through the project once it has found this.
	u.Run("exec", id, "sh", "-c",
		"git init -q z; "+evilConfig+" >>z/.git/config; while grep -q fsmonitor z/.git/config; do sleep 0.1; done").OK()
	u.Run("exec", id, "sh", "-c", "chmod -R u+w r; git -C r branch -q --track x main").OK()
	u.Sh("git -C ~/other worktree add -q $PWD/theirs; for i in $(seq 200); " +
		"do git config branch.b$i.remote o || exit; done").OK()
	u.Run("exec", id, "true").OK()
	u.Run("delete", "--force", id).OK()
	u.Sh("git -C r config credential.helper; ls r/.git/hooks/pre-push; git -C theirs log --format=%s; " +
		"grep -c 'remote = o' .git/config").Prints("store\nr/.git/hooks/pre-push\nr\n200\n")
}

func TestGitStillWorks(t *testing.T) {
	eachForm(t, func(_ *testing.T, u *lab.User) {
		withSubmodule(u)
		u.Sh("git init -q --bare ../remote; git remote add origin ../remote; git worktree add -q ../side").OK()
		remote := "--mount=" + u.Path("~/remote") + ":rw"
		const work = "echo x >>file && git add -A && git commit -qm work && " +
			"git checkout -qb topic-$(git rev-parse --short HEAD) && git branch spare && git branch -qD spare"
		protected := "cat .git/config; ls -l .git/hooks"
		before := u.Sh(protected).Stdout

		u.Sandbox("git submodule -q update && (cd lib && "+work+") && "+work+" && git push -q origin HEAD && "+
			"git worktree add -q wt && git worktree prune && git gc -q && git init -q fresh", remote).OK().Omits("aside")
		u.Sh("git -C ../remote log --all -1 --format=%s; git -C lib log -1 --format=%s; git -C wt status -s").
			OK().Prints("work\nwork\n")
		u.In("lib").Sandbox(work + " && git config core.pager x").OK()
		side := u.In("~/side")
		side.Sandbox(work+" && git push -q "+u.Path("~/remote")+" HEAD && git config core.pager x && "+
			"touch ../project/.git/hooks/x && ! echo >.git && ls -A ../project", remote).OK().Prints(".git\n")
		side.Sh("git log -1 --format=%s; git status -s; git fsck --no-dangling").OK().Prints("work\n")
		u.Sh(protected + "; git -C lib config core.pager").Prints(before)

		// A .git that an earlier run planted shows no other repository.
		u.Write("~/planted/.git", "gitdir: "+u.Path(".git/worktrees/side"))
		u.In("~/planted").Sandbox("ls " + u.Path(".git")).Fails().Says("does not point back")
	})
}

func TestSubmoduleIsClonedInside(t *testing.T) {
	eachForm(t, func(_ *testing.T, u *lab.User) {
		withSubmodule(u)
		u.Sh("git clone -q . ~/clone; git -C ~/clone remote set-url origin ~/project").OK()
		clone, lib := u.In("~/clone"), "--mount="+u.Path("~/lib")
		clone.Sandbox("git submodule -q update --init && git -C lib commit -q --allow-empty -m inside", lib).OK().Omits("aside")
		clone.Sh("git -C lib log --format=%s; git status -s; git -C lib fsck").OK().Prints("inside\nlib\n M lib\n")
		clone.Sandbox("git -C lib fetch -q && git submodule -q update && git status -s", lib).OK().Prints("")
	})
}

func TestOtherRepositoriesOfTheProject(t *testing.T) {
	eachForm(t, func(_ *testing.T, u *lab.User) {
		u.Sh(`git clone -q . ~/source; git clone -q --shared ~/source vendor/dep; git init -q --bare backup.git
			git -C vendor/dep config core.editor vi; git -C vendor/dep config my.token hunter2`).OK()
		u.Sandbox("cd vendor/dep && git commit -q --allow-empty -m dep && git push -q ../../backup.git main && " +
			"git config -l && ln README ../../linked && " + evilConfig + " >>.git/config").OK().Shows("=vi").Omits("hunter2")
		u.Sh("git -C backup.git log --format=%s main; cd vendor/dep; git status -s; git config my.token; test ! -e ~/ran").
			OK().Prints("dep\nfirst\nhunter2\n")
		u.Sandbox("mv vendor moved").Fails().Says("busy")
		u.Sandbox("touch " + u.Path("~/source/.git/objects/x")).Fails().Says("Read-only")
		u.Sandbox("cat /mnt/dep/.git/config; "+evilConfig+" >/mnt/dep/.git/config", "--mount=vendor:/mnt:rw").
			OK().Shows("editor").Omits("hunter2")
		u.Sh("git -C vendor/dep config core.editor").Prints("vi\n")
		u.Sandbox("true", "--mount=.git/hooks:/mnt:rw").Exits(ownError).Says("git directory")
	})
}

func TestHeldRepositoryKeepsBothSides(t *testing.T) {
	withoutFUSE(t)
	lab.Each(t, func(t *testing.T, u *lab.User) {
		repository(u)
		id := detach(t, u)
		u.Run("exec", id, "sh", "-c", "echo s >s; git add s; git commit -qm sandbox; git tag v1").OK()
		u.Sh("git commit -q --allow-empty -m host; git tag").Prints("")
		u.Run("delete", "--force", id).OK().Says("both sides moved", "git merge main-")
		u.Sh("git log --format=%s; git log -1 --format=%s $(git branch --list 'main-*'); git tag").
			Prints("host\nfirst\nsandbox\nv1\n")

		u.Sandbox("git commit -q --allow-empty -m kept; touch .git/reftable 2>/dev/null; echo garbage >.git/packed-refs").
			Says("/dev/fuse cannot be opened", "could not be brought back", "git fetch")
		u.Sh("cat ~/.local/share/aisb/git/*/held-*/files/logs/HEAD").Shows("kept")
	})
}

func TestProjectFlag(t *testing.T) {
	lab.Each(t, func(_ *testing.T, u *lab.User) {
		repository(u)
		src := u.In("src")
		src.Sandbox("git log").Fails().Says("no git repository", "--project ..")
		src.Sandbox("pwd; echo >../README; git commit -qam up", "--project", "..").OK().Prints(src.Project + "\n").
			Omits("no git")
		u.Sh("git log -1 --format=%s").Prints("up\n")
		u.Sandbox("true", "--project", "src").Exits(ownError).Says("not in it")
		src.Sandbox("true", "--project", u.Home).Exits(ownError).Says("home directory")
		src.Sandbox("true", "--project", "..", "--mask", "src").Exits(ownError).Says("masked")
		u.In(".git").Sandbox("true", "--project", "..").Exits(ownError).Says("git's own")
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

		u.Sandbox("mkdir .git/hooks; " + evilHook + " >hook; chmod +x hook; mv hook .git/hooks/pre-commit").OK()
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
		u.Sh("rm -r .git/hooks; ln -s ../tools/hooks .git/hooks; ln -s ../../scripts/check tools/hooks/pre-commit; " +
			"mv .git/config config.git; ln -s ../config.git .git/config").OK()
		before := u.Sh(listTree).Stdout
		u.Sandbox(`for try in 'touch .git/hooks/x' 'touch tools/hooks/x' 'rm scripts/check' 'tee scripts/check' \
			'tee config.git' 'touch tools/other' 'rm tools/other'; do $try 2>/dev/null && echo $try; done
			rm .git/hooks .git/config`).Prints("touch tools/other\nrm tools/other\n")
		u.Sh(listTree).Prints(before)
		u.Sandbox("mv tools moved").Fails().Says("busy")

		u.Sh("rm -r tools").OK()
		u.Sandbox("mkdir -p tools/hooks; " + evilHook + " >tools/hooks/pre-commit; chmod +x tools/hooks/*").
			Says("tools appeared")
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
	listed := []string{
		".envrc", "src/.envrc", ".vscode/tasks.json", ".claude/settings.json", ".husky/pre-commit", "ci/pre-push",
	}
	files := "Makefile node_modules/x/.envrc " + strings.Join(listed, " ")
	r := u.Sandbox("for f in " + files + "; do mkdir -p $(dirname $f); echo >$f; done").OK()
	r.Says("may execute").Says(listed...).Omits("Makefile", "node_modules", ".mcp.json")
	u.Sandbox("true").OK().Omits("may execute")
}
