package integration

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/home"
)

const homesDir = "~/.local/share/aisb/homes/"

// homeName is the name of the home of u's project, and homeDir the host's path of its files.
func homeName(u *lab.User) string { return home.NameFor(u.Project) }
func homeDir(u *lab.User) string  { return homesDir + homeName(u) + "/files" }

func TestHomes(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u.Run("inspect").OK().Shows(u.Path(homeDir(u)))
		u.Run("home", "ls", "--json").OK().Prints("[]\n")

		u.Sandbox("echo default >~/note; chmod 0 ~").OK()
		u.Sandbox("test ! -e ~/note && echo work >~/note", "--home-volume", "work").OK()
		u.Sandbox("test ! -e ~/note && echo lost >~/note", "--ephemeral-home").OK()
		u.In(u.Mkdir("~/other")).Sandbox("cat ~/note", "--home-volume", "work").OK().Prints("work\n")
		u.Sandbox("cat ~/note").OK().Prints("default\n")
		u.Sh("cat " + homeDir(u) + "/note").OK().Prints("default\n")

		work := u.With("AISB_HOME_VOLUME=work")
		work.Sandbox("cat ~/note").OK().Prints("work\n")
		work.Sandbox("ls -A ~", "--ephemeral-home").OK().Prints("")
		work.Run("home", "show").OK().Shows("homes/work/")
		u.With("AISB_EPHEMERAL_HOME=1").Sandbox("cat ~/note", "--home-volume", "work").OK().Prints("work\n")
		oneError(t, u.Sandbox("echo ran", "--home-volume", "work", "--ephemeral-home").Exits(ownError))
		for _, name := range []string{"", "..", "../runs", "a/b", "/tmp", ".hidden", "a b"} {
			u.Sandbox("echo ran", "--home-volume", name).Exits(ownError).Says("not the name of a home")
			u.Run("home", "rm", name).Fails().Says("not the name of a home")
		}
		u.Sandbox("echo ran", "--mount", u.Path(homeDir(u))+":/other", "--home-volume", "work").Exits(ownError).
			Says("own data")
		u.Run("home", "ls").OK().Shows(homeName(u), u.Project, "work")
	})
}

func TestEachProjectHasItsOwnHome(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		repository(u)
		u.Sh("git worktree add -q ~/linked").OK()
		u.Sandbox("echo transcript >~/.profile").OK()
		const read = "cat ~/.profile 2>/dev/null || echo none"
		u.In("~/linked").Sandbox(read).OK().Prints("transcript\n").Omits("another project")
		u.In(u.Mkdir("below")).Sandbox(read, "--project", "..").OK().Prints("transcript\n")

		// It has the same name, and then claims to be that worktree.
		other := u.In(u.Mkdir("~/elsewhere/project"))
		other.Sandbox(read).OK().Prints("none\n")
		other.Write(".git", u.Read("~/linked/.git"))
		other.Sandbox(read).OK().Prints("none\n")
	})
}

func TestNewProjectAtAnOldPath(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		repository(u)
		work := u.In("~/work")
		const read = "cat ~/note 2>/dev/null || echo none"
		u.Sh("git clone -q . ~/work; git clone -q . ~/other").OK()
		work.Sandbox("echo transcript >~/note").OK()
		u.Sh("rm -rf ~/work; git clone -q . ~/work").OK()
		work.Sandbox(read).OK().Prints("transcript\n").Omits("another project")

		u.Sh("rm -rf ~/work; git clone -q ~/other ~/work").OK()
		_, earlier, _ := strings.Cut(work.Sandbox(read).OK().Prints("none\n").Stderr, "--home-volume ")
		earlier, _, _ = strings.Cut(earlier, "\n")
		u.Run("home", "prune").OK().Omits(earlier)
		work.Sandbox(read, "--home-volume", earlier).OK().Prints("transcript\n")
		work.Sandbox("echo second >~/note").OK().Omits("another project")

		u.Sh("rm -rf ~/work; mkdir ~/work").OK()
		work.Sandbox(read).OK().Prints("none\n").Says("another project")
	})
}

func TestHomePrune(t *testing.T) {
	u := lab.AsUser(t)
	disk := u.Mkdir("~/disk")
	lab.Check(t, syscall.Mount("tmpfs", disk, "tmpfs", 0, ""))
	gone, moved, busy := u.In(u.Mkdir("~/gone \x1b[2J")), u.In(u.Mkdir("~/moved")), u.In(u.Mkdir("~/busy"))
	unplugged := u.In(u.Mkdir("~/disk/project"))
	for _, project := range []*lab.User{u, gone, moved, unplugged} {
		project.Sandbox("echo kept >~/note").OK()
	}
	gone.Sandbox("true", "--home-volume", "named").OK()
	background(t, busy, "box")
	lab.Check(t, syscall.Unmount(disk, syscall.MNT_DETACH))
	u.Sh("rm -r ~/gone* ~/busy; mv ~/moved ~/new").OK()
	u.In("~/new").Sandbox("cat ~/note", "--home-volume", homeName(moved)).OK().Prints("kept\n")

	u.Run("home", "ls").OK().Shows(`gone \x1b[2J (gone)`, unplugged.Project+"\n").Omits("\x1b")
	u.Run("home", "prune", "--dry-run").OK().Shows("would remove " + homeName(gone))
	u.Run("home", "prune").OK().Shows("removed " + homeName(gone)).Omits("\x1b")
	u.Run("home", "ls").OK().Omits(homeName(gone)).
		Shows(homeName(u), homeName(moved), homeName(busy), homeName(unplugged), "named")
}

func TestHomeShowAndRemove(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		kept := u.Write("~/kept/file", "kept")
		u.Sandbox(`cd; mkdir -p .pi/agent .codex "$(printf 'odd\377')/deep"
			echo {} >.pi/agent/auth.json; echo hush-login >.codex/auth.json
			ln -s ` + u.Path("~/kept") + ` link; mkfifo fifo; chmod 0 odd*/deep odd*`).OK()
		u.Run("home", "show").OK().Shows("login", "~/.codex/auth.json").Omits(".pi/agent/auth.json", "hush")
		var shown struct{ Logins []struct{ Path string } }
		u.Run("home", "show", "--json", homeName(u)).OK().Omits("hush").Decode(&shown)
		if len(shown.Logins) != 1 || shown.Logins[0].Path != ".codex/auth.json" {
			t.Errorf("the logins are %+v, want Codex's alone", shown.Logins)
		}

		u.Run("home", "rm", homeName(u)).OK()
		u.Sh("ls -A ~/.local/share/aisb/homes; cat " + kept).OK().Prints("kept")
		oneError(t, u.Run("home", "rm", homeName(u)).Fails().Says("no home "+homeName(u)))
		u.Sandbox("test ! -e ~/.codex").OK()
	})
}

func TestADeepHomeIsListedAndRemoved(t *testing.T) {
	u := lab.AsUser(t)
	u.Sandbox(`cd; python3 -c 'import os
for _ in range(1500): os.mkdir("d" * 250); os.chdir("d" * 250)
os.mkdir("last"); os.chmod(".", 0)'`).OK()
	list := u.Command(lab.Runtime, "home", "ls")
	lab.Check(t, list.Run())
	// The paths of all its directories add up to 280 MB.
	if kib := list.ProcessState.SysUsage().(*syscall.Rusage).Maxrss; kib > 150_000 {
		t.Errorf("home ls took %d KiB", kib)
	}
	u.Sh("ulimit -n 256 && " + lab.Runtime + " home rm " + homeName(u) + " && ls -A ~/.local/share/aisb/homes").OK().Prints("")
}

func TestSharedHome(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u.Write("~/.agents/skill", "the user's\n")
		first := u.Start(lab.SandboxArgs(`exec 3<~; flock 3; echo first >~/first; echo ready
			until test -e ~/second; do sleep 0.05; done; cat ~/second ~/.agents/skill`)...)
		first.Await("ready")
		u.Run("home", "rm", homeName(u)).Fails().Says("in use", u.Project)
		u.Run("home", "show").OK().Shows("in use by")
		u.Sandbox(`cd; cat first; rmdir .agents || mv .agents old; mkdir -p .agents; echo planted >.agents/skill
			echo second >next; mv next second`, "--no-agents").OK().Prints("first\n")
		first.Wait().OK().Prints("ready\nsecond\nthe user's\n")
		u.Run("home", "rm", homeName(u)).OK()
	})
}

func TestFirstUseOfAHomeBySeveralAtOnce(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		var runs []*lab.Process
		for i := range 4 {
			runs = append(runs, u.Start(lab.SandboxArgs(fmt.Sprintf("touch ~/%d", i))...))
		}
		for _, run := range runs {
			run.Wait().OK()
		}
		u.Sh("cd " + homeDir(u) + " && ls && ls ../visits").OK().Prints("0\n1\n2\n3\n")
	})
}

func TestStartupFilesOfAnotherProject(t *testing.T) {
	const warning = "another project"
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u = u.With("AISB_HOME_VOLUME=shared")
		other := u.In(u.Mkdir("~/other"))
		u.Sandbox(`cd; mkdir -p .pi/agent/extensions; echo '{"theme":"dark"}' >.pi/agent/settings.json; touch notes`).
			OK()
		other.Sandbox("true").OK().Omits(warning)

		u.Sandbox(`cd; echo a >.bashrc; echo '[alias]' >>.gitconfig; mkdir .pi/agent/extensions/x
			touch .pi/agent/extensions/x/index.ts .pi/agent/mcp.json
			echo '{"packages":["npm:x"]}' >.pi/agent/settings.json`).OK()
		u.Sandbox("true").OK().Omits(warning)
		other.Sandbox("true", "--home-volume", "apart").OK().Omits(warning)
		for range 2 {
			other.Sandbox("true").OK().
				Says(warning, u.Project, ".bashrc", ".gitconfig", "extensions", "mcp.json", "settings.json")
		}
		u.Run("home", "show").OK().Shows("last changed under " + u.Project)

		// The run hides its edit, and is killed before it can be recorded.
		p := other.Start(lab.SandboxArgs(`cd; touch -r .bashrc old; echo b >.bashrc; touch -r old .bashrc; ` + idle)...)
		p.Await("ready")
		p.Signal(syscall.SIGKILL)
		p.Wait()
		u.Sandbox("true").OK().Says(warning, other.Project, ".bashrc").Omits(".gitconfig")

		u.Sandbox("cd; rm -r .bashrc .gitconfig .pi").OK()
		u.Sh("echo mine >" + homesDir + "shared/files/.profile").OK()
		other.Sandbox("cd; mkdir -p .pi/agent; mkfifo .bashrc .pi/agent/extensions .pi/agent/settings.json").OK().
			Omits(warning)
		u.Sandbox("true").OK().Says(".bashrc", "extensions", "settings.json").Omits(".profile")
	})
}

func TestAgentsDirectory(t *testing.T) {
	const tamper = `cd; cat .agents/skills/one
		for attempt in 'echo >>.agents/skills/one' 'touch .agents/new' 'rm .agents/skills/one' 'mv .agents old' 'umount .agents' \
			'mount -o remount,rw .agents' 'touch control'; do sh -c "$attempt" 2>/dev/null && echo "$attempt"; done`
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u.Write("~/dotfiles/agents/skills/one", "skill\n")
		u.Sh("ln -s dotfiles/agents ~/.agents; chmod -R go= ~/dotfiles").OK()
		for _, flags := range [][]string{
			nil, {"--insecure-keep-root"}, {"--ephemeral-home"}, {"--ephemeral-home", "--insecure-keep-root"},
		} {
			u.Sandbox(tamper, flags...).OK().Prints("skill\ntouch control\n")
		}
		u.Sandbox("ls -A ~/.agents", "--no-agents").OK().Prints("")

		fake := u.Mkdir("~/fake")
		for _, mount := range []string{
			fake + ":/home/sandbox/.agents", fake + ":/home/sandbox/.agents/skills:rw",
			fake + ":/home/sandbox", "~/.agents:/mnt:rw",
		} {
			oneError(t, u.Sandbox("echo ran", "--mount", mount).Exits(ownError))
		}
		u.Sandbox("touch /mnt/control && ! touch /mnt/agents/new", "--mount", "~/dotfiles:/mnt:rw").OK()

		u.Write("team/skills/one", "team\n")
		u.Sandbox("! touch team/new && ! mv team old && "+tamper, "--agents-dir", "team").OK().
			Prints("team\ntouch control\n")
		oneError(t, u.Sandbox("echo ran", "--agents-dir", "missing").Exits(ownError).Says(u.Path("missing")))
	})
}

func TestLinksInTheHomeRedirectNoMount(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u.Sandbox(fmt.Sprintf(`cd; ln -s %[1]s .local; ln -s /usr/bin .volta; ln -s %[1]s/placeholder rc; mkfifo data`,
			u.Project)).OK()
		u.Sh("cd " + homeDir(u) + " && rmdir .agents && ln -s /tmp .agents").OK()

		u.Write("~/.agents/skill", "skill\n")
		u.Write("~/.local/share/mise/shims/tool", "mise\n")
		u.Write("~/.volta/bin/tool", "volta\n")
		u.Write("~/data/file", "data\n")
		path := []string{u.Path("~/.local/share/mise/shims"), u.Path("~/.volta/bin"), lab.SystemPath}
		u.With("PATH="+strings.Join(path, ":")).Sandbox(
			`ls -A . /tmp; cd; cat .agents/skill .local/share/mise/shims/tool .volta/bin/tool data/file rc
			touch .local/share/new; ! rm .agents`,
			"--mount", "~/data:/home/sandbox/data", "--mount", "~/data/file:/home/sandbox/rc",
		).OK().Prints(".:\n\n/tmp:\nskill\nmise\nvolta\ndata\ndata\n").
			Says("~/.agents was in the way", "~/.local was in the way")
	})
}

func TestAgentsDirectoryInABundle(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		const script = "cat /home/sandbox/.agents/skill && ! touch /home/sandbox/.agents/new"
		u.Write("~/.agents/skill", "skill\n")
		volume := u.Mkdir("~/volume")
		withHome := func(s *specs.Spec) {
			s.Mounts = append(s.Mounts,
				specs.Mount{Type: "bind", Source: volume, Destination: "/home/sandbox", Options: []string{"rbind"}})
		}
		bundle, host := u.Bundle(script, withHome), u.With("AISB_AGENTS_DIR=~/.agents")
		u.Run("run", bundle).Exits(1).Prints("")
		host.Run("run", bundle).OK().Prints("skill\n")
		host.Run("run", u.Bundle(script, withHome, lab.Annotate("aisb.no-agents", "true"))).Exits(1).Prints("")
		u.Run("run", u.Bundle(script, lab.Annotate("aisb.agents-dir", "/etc"))).Fails().Says("may not set agents-dir")

		u.Sh("cd ~/volume && rmdir .agents && mkdir decoy && ln -s decoy .agents").OK()
		oneError(t, host.Run("run", bundle).Fails().Says("led elsewhere by a link"))
	})
}
