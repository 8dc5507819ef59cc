package integration

import (
	"testing"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

func TestTerminalSize(t *testing.T) {
	const script = `trap 'echo resized to $(stty size)' WINCH
		echo size $(stty size </dev/tty) >/dev/tty
		until [ "$(stty size)" = "50 100" ]; do sleep 0.05; done
		echo type; until read line; do :; done; echo "read $line"; exit 3`
	lab.Each(t, func(t *testing.T, u *lab.User) {
		background(t, u, "box")
		for name, args := range map[string][]string{
			"sandbox": lab.SandboxArgs(script),
			"run":     {"run", u.Bundle(script, func(s *specs.Spec) { s.Process.Terminal = true })},
			"exec":    {"exec", "--tty", "box", "sh", "-c", script},
		} {
			t.Run(name, func(t *testing.T) {
				term := u.For(t).Terminal(lab.Runtime, args...)
				term.Await("size 40 120")
				term.Resize(50, 100)
				term.Await("type")
				term.Type("hello\r")
				term.Wait().Exits(3).Shows("resized to 50 100", "read hello")
			})
		}
	})
}

func TestTerminalIsTheSandboxsOwn(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		// Each devpts instance is a device of its own.
		const show = "stat -Lc %d /proc/self/fd/0"
		term := u.Terminal("sh", "-c", show+" >outer; read go; aisb-runtime sandbox -- sh -c '"+show+" >inner; stty raw -echo'; echo back; read go")
		before := term.Modes()
		term.Type("\r")
		term.Await("back")
		if u.Read("inner") == u.Read("outer") {
			t.Error("the sandbox was given the caller's terminal")
		}
		if after := term.Modes(); after != before {
			t.Errorf("the terminal's modes went from %+v to %+v", before, after)
		}
	})
}

// With its output in a pipe the sandbox has no terminal of its own, and must not type into the caller's.
func TestCannotTypeIntoTheCallersTerminal(t *testing.T) {
	lab.Each(t, func(_ *testing.T, u *lab.User) {
		u.Write("inject.py", `
import fcntl, termios
try:
    fcntl.ioctl(0, termios.TIOCSTI, b"x")
    print("injected")
except OSError:
    print("refused")
`)
		if !u.Rootless() { // many kernels keep TIOCSTI for root alone
			u.Terminal("sh", "-c", "python3 inject.py | cat").Wait().OK().Shows("injected")
		}
		u.Terminal("sh", "-c", "aisb-runtime sandbox -- python3 inject.py | cat").Wait().OK().Shows("refused")
	})
}

func TestCtrlC(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u.Write("trapper", "#!/bin/sh\ntrap 'curl -fsS a.test; exit 7' INT; echo ready; while :; do sleep 0.05; done")
		const sandbox = "aisb-runtime sandbox --allow a.test -- ./trapper"
		for name, command := range map[string]string{
			"own terminal": "exec " + sandbox,
			// The key then signals the caller's whole process group, where the gate must not be.
			"no terminal": "exec " + sandbox + " </dev/null",
		} {
			t.Run(name, func(t *testing.T) {
				term := u.For(t).Terminal("sh", "-c", command)
				term.Await("ready")
				term.Type(lab.CtrlC)
				term.Wait().Exits(7).Shows("hello from a.test")
			})
		}
	})
}

func TestCtrlZAndFg(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u.Write("reader", "#!/bin/sh\necho ready; read line; echo \"read $line\"; exit 7")
		for name, c := range map[string]struct {
			shell   []string
			command string
		}{
			"from the caller's shell": {[]string{"bash", "--norc", "-i"}, "aisb-runtime sandbox -- ./reader"},
			"from a shell inside":     {[]string{lab.Runtime, "sandbox", "--", "bash", "--norc", "-i"}, "./reader"},
		} {
			t.Run(name, func(t *testing.T) {
				term := u.For(t).Terminal(c.shell[0], c.shell[1:]...)
				term.Await("bash-")
				term.Type(c.command + "\r")
				term.Await("ready")
				term.Type(lab.CtrlZ)
				term.Await("Stopped")
				term.Await("bash-")
				term.Type("fg; exit $?\r")
				term.Await("./reader")
				term.Type("hello\n")
				term.Wait().Exits(7).Shows("read hello")
			})
		}
	})
}

func TestHangUp(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		for _, script := range []string{idle, "trap '' HUP TERM; " + idle} {
			term := u.Terminal(lab.Runtime, lab.SandboxArgs(script, "--name", "box", "--allow", "a.test")...)
			term.Await("ready")
			term.HangUp()
			term.Wait().Fails()
			idIsFreeAgain(t, u, "box")
		}
	})
}

func TestModesOfAKilledProgramAreTurnedOff(t *testing.T) {
	const on, off = "\x1b[?1049h\x1b[?1003h", "\x1b[?1003l\x1b[?1049l"
	u := lab.AsUser(t)
	u.Write("on", on)
	u.Write("off", off)
	u.Terminal(lab.Runtime, lab.SandboxArgs("cat on; kill -9 $$")...).Wait().Exits(killed).Shows(on + off)
	u.Terminal("sh", "-c", "aisb-runtime sandbox cat on </dev/null").Wait().OK().Shows(on + off)
	// Nothing is added after a program that has cleaned up, or in a pipe.
	u.Terminal(lab.Runtime, lab.SandboxArgs("cat on off")...).Wait().OK().Shows(on + off).Omits(off + "\x1b")
	u.Sandbox("cat on").OK().Prints(on)
}

func TestTerminalIsRecognised(t *testing.T) {
	u := lab.AsUser(t).With("TERM=made-up", "TERM_PROGRAM=WezTerm", "NO_COLOR=1", "SHELL=/bin/dash", "TMUX=/tmp/socket")
	u.Sandbox(`echo $TERM_PROGRAM $NO_COLOR $SHELL $USER $(id -un) ${TMUX-none}`).
		OK().Prints("WezTerm 1 /bin/dash sandbox sandbox none\n")

	u.Sandbox("tput colors").Fails().Says("unknown terminal")
	u.Write("~/source", "made-up|a test's,\n\tcolors#42,\nother|another,\n\tcolors#8,\n")
	u.Sh("tic -o ~/.terminfo ~/source").OK()
	u.Sandbox("tput colors; ls -d /run/aisb/terminfo; ! tput -T other colors").OK().Prints("42\n/run/aisb/terminfo\n")

	// Only a description comes in this way.
	u.Sh("ln -sf " + u.Write("~/secret", "hush") + " ~/.terminfo/m/made-up").OK()
	u.Sandbox("ls /run/aisb").OK().Shows("init").Omits("terminfo")
}
