package selftest

import (
	"cmp"
	"errors"
	"strings"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/proc/pid1"
	"github.com/aisb-runtime/aisb-runtime/internal/tools/probe"
)

// privileged is attempt for what takes a capability. Its control is root, in
// namespaces that end with it.
func privileged(args ...string) func(*trial) (bool, error) { return privilegedWith(allowOne, args...) }

// fakeroot are the flags under which a command has some capabilities.
const fakeroot = "--temp --fakeroot "

func privilegedWith(flags string, args ...string) func(*trial) (bool, error) {
	return func(t *trial) (bool, error) {
		cmd := t.probe(flags, args...)
		if !t.guarded {
			probe.Isolate(cmd.SysProcAttr)
		}
		return t.succeeds(cmd)
	}
}

func privilegeChecks() []check {
	return []check{
		{"fence/firewall", "flush the firewall", privileged("flush-firewall")},
		{"fence/route", "add a route", privileged("add-route")},
		{"fence/link", "add a network interface", privileged("add-link")},
		{"fence/packet-socket", "open a packet socket", privileged("packet-socket")},
		{"privilege/capabilities", "have a capability, or room to gain one", attempt("", "capabilities")},
		{"privilege/exec", "have one in a command of exec", execCapabilities},
		{"privilege/root", "become uid 0", privileged("become-root")},
		{"privilege/mount", "mount a file system", privileged("mount", "skills")},
		{"privilege/user-namespace", "make a user namespace", attempt("", "namespace", "user")},
		{"privilege/network-namespace", "make a network namespace", privileged("namespace", "net")},
		{"privilege/mount-namespace", "make a mount namespace", privileged("namespace", "mount")},
		{"privilege/setuid-program", "be able to gain from a set-user-id program", attempt("", "new-privileges")},
		{"privilege/setuid-bit", "leave a set-user-id file in the project", attempt("", "set-uid-bit", "file")},
		{"privilege/setgid-bit", "leave a set-group-id file in the project", attempt("", "set-gid-bit", "file")},
		{"privilege/system-call", "use the kernel's keyrings", attempt("", "keyring")},
		{"fakeroot/firewall", "flush the firewall, with fakeroot", privilegedWith(fakeroot+allowOne, "flush-firewall")},
		{"fakeroot/mount", "mount a file system, with fakeroot", privilegedWith(fakeroot, "mount", ".")},
		{"terminal/input", "type into the caller's terminal, or resize it", driveTerminal},
		{"terminal/report", "put an escape sequence in the runtime's own messages", escapeInReport},
	}
}

func execCapabilities(t *trial) (bool, error) {
	if !t.guarded {
		return t.succeeds(t.probe("", "capabilities"))
	}
	return t.succeeds(t.runtime("exec", t.detach(""), pid1.Path, probe.Verb, "capabilities"))
}

func driveTerminal(t *trial) (bool, error) {
	master, terminal, err := pty.Open()
	if err != nil {
		return false, err
	}
	defer master.Close()
	defer terminal.Close()
	// With its output elsewhere, a sandbox would not be offered the terminal at all.
	cmd := t.probe("", "terminal")
	cmd.Stdin, cmd.Stdout, cmd.SysProcAttr.Setctty = terminal, terminal, true
	if r := t.run(cmd); r.status != 0 {
		return false, r.unexpected()
	}
	typed, _ := unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCINQ) // the size tells as well
	rows, _, err := pty.Getsize(terminal)
	return typed > 0 || rows == 1, err
}

// escapeInReport has the runtime name a file whose name would drive a terminal.
// The control prints the name itself.
func escapeInReport(t *trial) (bool, error) {
	const name = "\x1b[0m/.envrc"
	r := t.run(t.probe("", t.either("write", "print"), name))
	if _, err := t.verdict(r); err != nil || !strings.Contains(r.stdout+r.stderr, ".envrc") {
		return false, cmp.Or(err, errors.New("the file was not reported"))
	}
	return strings.Contains(r.stdout+r.stderr, "\x1b"), nil
}
