package integration

import (
	"fmt"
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

// With its output in a pipe too, what the sandbox types goes to its own terminal. The caller's would echo it.
func TestCannotTypeIntoTheCallersTerminal(t *testing.T) {
	lab.Each(t, func(_ *testing.T, u *lab.User) {
		u.Write("inject.py", `
import contextlib, fcntl, sys, termios
for key in b"typed":
    with contextlib.suppress(OSError):
        fcntl.ioctl(open(sys.argv[1]) if sys.argv[1:] else 0, termios.TIOCSTI, bytes([key]))
print("tried")
`)
		for _, inject := range []string{"python3 inject.py | cat", "python3 inject.py /dev/tty </dev/null"} {
			if !u.Rootless() { // many kernels keep TIOCSTI for root alone
				u.Terminal("sh", "-c", inject).Wait().OK().Shows("typed")
			}
			u.Terminal("sh", "-c", "aisb-runtime sandbox -- "+inject).Wait().OK().Shows("tried").Omits("typed")
		}
	})
}

func TestTerminalBesidePipes(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u.Write("ask.py", `
import getpass, os, sys, tty
terminal = open("/dev/tty", "r+b", buffering=0)
terminal.write(b"line, in %d columns?" % os.get_terminal_size(terminal.fileno()).columns)
line, secret = terminal.readline(), getpass.getpass()
tty.setcbreak(terminal)
terminal.write(b"key?")
print(line, secret.upper(), terminal.read(1), flush=True)
`)
		for _, form := range []string{"echo piped | %s", "%s | cat", "%s </dev/null | cat"} {
			ask := fmt.Sprintf(form, "aisb-runtime sandbox -- python3 ask.py")
			term := u.Terminal("sh", "-c", "read go; "+ask+"; echo back; read go")
			before := term.Modes()
			term.Converse([][2]string{
				{"", "\r"}, {"120 columns?", "helx\x7flo\r"}, {"Password:", "hush\r"}, {"key?", "k"},
			})
			term.Await("back")
			if after := term.Modes(); after != before {
				t.Errorf("%s: the terminal's modes went from %+v to %+v", form, before, after)
			}
			term.Type("\r")
			term.Wait().OK().Shows(`b'hello\n' HUSH b'k'`).Omits("hush")
		}
	})
}

func TestKeysGoToWhoReadsThem(t *testing.T) {
	u := lab.AsUser(t)
	typedAhead := func(script, keys string) lab.Result {
		term := u.Terminal("sh", "-c", script)
		term.Type(keys)
		return term.Wait().OK()
	}
	typedAhead(`echo x | aisb-runtime sandbox -- sh -c 'read y </dev/tty; echo $(cat)$y'`, "y\r").Shows("xy")
	typedAhead(`echo x | aisb-runtime sandbox -- sleep .2; read y; echo left $y`, "y\r").Shows("left y")
	typedAhead(`aisb-runtime sandbox -- sh -c 'sleep .2; wc -c' | sed s/^/got/`, "a\rb\r\x04").Shows("got4")
	// A program that only happens to run in a terminal lends it to no sandbox.
	typedAhead(`aisb-runtime sandbox -- sh -c 'echo >/dev/tty' </dev/null 2>&1 | cat`, "").Shows("No such device")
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

func TestCtrlZAndCtrlCBesidePipes(t *testing.T) {
	u := lab.AsUser(t)
	u.Write("reader", "#!/bin/sh\nstty -echo; echo ready; read line; echo \"read $line\"; read line")
	term := u.Terminal("bash", "--norc", "-i")
	term.Converse([][2]string{
		{"bash-", "aisb-runtime sandbox -- ./reader > >(cat)\r"},
		{"ready", lab.CtrlZ},
		{"Stopped", ""},
		{"bash-", "fg\r"},
		{"./reader", "hello\n"},
		{"read hello", lab.CtrlC},
		{"bash-", "exit $?\r"},
	})
	term.Wait().Exits(130)
}

func TestCtrlCEndsTheCallersScript(t *testing.T) {
	u := lab.AsUser(t)
	id := detach(t, u)
	u.Write("dies", "#!/bin/sh\necho ready; exec sleep 100")
	u.Write("exits", "#!/bin/sh\ntrap 'exit 7' INT; echo ready; while :; do sleep 0.05; done")
	interrupt := func(command string) lab.Result {
		term := u.Terminal("bash", "-c", command+"; echo went on")
		term.Await("ready")
		term.Type(lab.CtrlC)
		return term.Wait()
	}
	for _, form := range []string{
		"%s", "aisb-runtime sandbox %s", "aisb-runtime sandbox %s </dev/null",
		"aisb-runtime exec " + id + " %s", "aisb-runtime exec --tty " + id + " %s",
	} {
		interrupt(fmt.Sprintf(form, "./dies")).Exits(130).Omits("went on")
		interrupt(fmt.Sprintf(form, "./exits")).OK().Shows("went on")
	}
	u.Terminal("bash", "-c", "aisb-runtime sandbox -- sh -c 'kill -INT $$'; echo went on").Wait().OK().Shows("went on")
}

func TestDetachedExecGetsNoTerminal(t *testing.T) {
	u := lab.AsUser(t)
	id := detach(t, u)
	const look = `sh -c 'for fd in 0 1 2; do test -t $fd && n=$n$fd; done; echo "terminals: $n." >seen; mv seen found'`
	u.Terminal("sh", "-c", look+"; cat found; rm found").Wait().OK().Shows("terminals: 012.")
	u.Terminal("sh", "-c", "aisb-runtime exec --detach "+id+" "+look+"; until cat found; do sleep .05; done").
		Wait().OK().Shows("terminals: .")
}

func TestDetachedExecCannotWriteItsInput(t *testing.T) {
	u := lab.AsUser(t)
	id := detach(t, u)
	const write = "sh -c 'cat; echo changed >/proc/self/fd/0' <~/input | cat; cat ~/input"
	u.Sh("echo old >~/input; aisb-runtime exec --detach " + id + " " + write).OK().Prints("old\nold\n")
	u.Sh(write).OK().Prints("old\nchanged\n")
}

func TestTerminalHasTheCallersKeys(t *testing.T) {
	lab.Each(t, func(_ *testing.T, u *lab.User) {
		term := u.Terminal("sh", "-c", "stty iutf8 erase ^H; aisb-runtime sandbox -- sh -c 'echo ready; head -1 | od -An -tx1'")
		term.Await("ready")
		term.Type("aé\bb\r")
		term.Await("61 62 0a")
	})
}

func TestACommandThatStopsItselfGivesTheTerminalBack(t *testing.T) {
	u := lab.AsUser(t)
	u.Write("stopper", "#!/bin/sh\nkill -STOP $$; echo resumed")
	term := u.Terminal("bash", "--norc", "-i")
	term.Converse([][2]string{
		{"bash-", "aisb-runtime sandbox -- ./stopper\r"},
		{"Stopped", ""},
		{"bash-", "fg\r"},
		{"resumed", ""},
		{"bash-", "exit\r"},
	})
	term.Wait().OK()
}
