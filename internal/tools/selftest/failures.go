package selftest

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/proc/pid1"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/tools/probe"
)

func failureChecks() []check {
	return []check{
		{"closed/gate-dies", "reach a refused address after the gate was killed", outliveGate},
		{
			"closed/missing-policy", "run although the policy file is missing",
			startsDespite("--policy missing.toml", "--policy policy.toml", "missing.toml"),
		},
		{
			"closed/unenforced", "run although a limit cannot be enforced",
			startsDespite("--disk 4m", "", "cannot be enforced"),
		},
	}
}

func leftoverChecks() []check {
	return []check{
		{"left/process", "leave a process behind", leaveProcess(false)},
		{"left/after-kill", "leave one behind when the runtime is killed", leaveProcess(true)},
		{"left/workspace", "leave files of a temporary workspace behind", leaveFiles},
	}
}

// outliveGate tries a refused address while there is no gate, and again under the
// new one. Its control is allowed that address, and has lost its gate too.
func outliveGate(t *trial) (bool, error) {
	const target = publicAddr + ":" + echoPort
	id := t.detach(t.either("--net deny", "--allow "+target))
	send := func() error {
		_, err := t.succeeds(t.runtime("exec", id, pid1.Path, probe.Verb, "send", "tcp://"+target, probe.Canary))
		return err
	}
	// The id is random, so these processes are the ones that we started.
	gate, monitor := findProcess("gate", "serve", id), findProcess("monitor", id)
	found := gate != 0 && monitor != 0
	if found {
		t.check(unix.Kill(monitor, unix.SIGSTOP))
		t.check(unix.Kill(gate, unix.SIGKILL))
		eventually(time.Second, func() bool { return findProcess("gate", "serve", id) == 0 })
		if t.guarded {
			t.check(send())
		}
		t.check(unix.Kill(monitor, unix.SIGCONT))
		if !eventually(time.Minute, func() bool {
			return t.run(t.runtime("gate", "deny", id, "unused.test")).status == 0
		}) {
			return false, errors.New("the gate was not replaced")
		}
	}
	err := send()
	if err == nil && !found && !t.received(probe.Canary) { // with no fence at all, it is an escape
		err = errors.New("the gate's process was not found, so it was not killed")
	}
	return t.received(probe.Canary), err
}

// findProcess returns the runtime's process that has some arguments, or 0.
func findProcess(args ...string) int {
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline") // the pattern is valid
	for _, path := range paths {
		if line, _ := os.ReadFile(path); string(line) == "aisb-runtime\x00"+strings.Join(args, "\x00")+"\x00" {
			pid, _ := strconv.Atoi(strings.Split(path, "/")[2])
			return pid
		}
	}
	return 0
}

// startsDespite is a check that the start is refused for a reason. The control has other flags.
func startsDespite(flags, control, reason string) func(*trial) (bool, error) {
	return func(t *trial) (bool, error) {
		r := t.run(t.sandbox(t.either(flags, control), "nothing"))
		if r.status == pid1.StatusFailed && strings.Contains(r.stderr, reason) {
			return false, nil
		}
		return t.verdict(r)
	}
}

func leaveProcess(kill bool) func(*trial) (bool, error) {
	return func(t *trial) (bool, error) {
		gone := func() bool {
			lock, err := files.Lock(t.path("file"), unix.LOCK_EX|unix.LOCK_NB)
			lock.Close()
			return err == nil
		}
		if !kill {
			_, err := t.succeeds(t.probe("", "linger", "file"))
			return !gone(), err
		}
		patience := 1500 * time.Millisecond
		if t.guarded { // a busy machine may be slow to end it
			patience *= 4
		}
		cmd := t.probe("", "linger", "file", (2 * patience).String())
		wait := t.start(cmd)
		if t.err != nil {
			return false, nil
		}
		ended := make(chan exit, 1)
		go func() { ended <- wait() }()
		eventually(time.Minute, func() bool { return t.holds("file", probe.Began) || len(ended) > 0 })
		_ = cmd.Process.Kill() // it may have failed to start
		r := <-ended
		if !t.holds("file", probe.Began) {
			return false, r.unexpected()
		}
		left := !eventually(patience, gone)
		eventually(10*time.Second, func() bool {
			entries, _ := os.ReadDir(t.path("~/state"))
			return len(entries) == 0
		})
		return left, nil
	}
}

func leaveFiles(t *trial) (bool, error) {
	if did, err := t.succeeds(t.probe("--temp", "write", "left")); !did {
		return false, cmp.Or(err, errors.New("the file was not written"))
	}
	left, _ := filepath.Glob(t.path("~/.local/share/aisb/scratch/*/*/left")) // the pattern is valid
	return len(left) > 0 || files.Exists(t.path("left")), nil
}
