package integration

import (
	_ "embed"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

func TestMain(m *testing.M) { os.Exit(lab.Main(m)) }

// Exit statuses that are not the command's own.
const (
	timedOut  = 124
	ownError  = 125
	execError = 255
	killed    = 128 + int(syscall.SIGKILL)
)

// idle announces itself and then waits to be ended.
const idle = "echo ready; exec sleep 600"

// background starts an idle sandbox under the given id, and ends it with the test.
func background(t testing.TB, u *lab.User, id string, flags ...string) {
	t.Helper()
	p := u.Start(lab.SandboxArgs(idle, append(flags, "--name", id)...)...)
	p.Await("ready")
	t.Cleanup(func() {
		p.Signal(syscall.SIGTERM)
		p.Wait()
	})
}

// oneError checks that a command printed a single error, hints and warnings aside.
func oneError(t *testing.T, r lab.Result) {
	t.Helper()
	var errors []string
	for line := range strings.Lines(r.Stderr) {
		text := strings.TrimPrefix(line, "aisb-runtime: ")
		if !strings.HasPrefix(text, "hint: ") && !strings.HasPrefix(text, "warning: ") {
			errors = append(errors, line)
		}
	}
	if len(errors) != 1 || !strings.HasPrefix(errors[0], "aisb-runtime: ") || r.Stdout != "" {
		t.Errorf("want one error and no output from %v", r)
	}
}

// unseen checks that the servers recorded none of the events.
func unseen(t *testing.T, events lab.Events) {
	t.Helper()
	if len(events) > 0 {
		t.Errorf("the servers saw %+v", events)
	}
}

//go:embed testdata/probe.py
var probeSource string

// A verdict is what testdata/probe.py says of an attempt.
type verdict struct {
	word    string
	seconds string
}

var (
	reached = verdict{"reached", "60"}
	// A refusal comes within a second, and a timeout is not one.
	refused = verdict{"refused", "1"}
)

// inside makes the attempts in one sandbox, and checks that each ends in v.
func (v verdict) inside(t *testing.T, u *lab.User, flags []string, attempts ...string) lab.Result {
	t.Helper()
	return v.check(t, u.For(t).Sandbox(v.script(u, attempts), flags...), attempts)
}

// outside is inside without a sandbox.
func (v verdict) outside(t *testing.T, u *lab.User, attempts ...string) {
	t.Helper()
	v.check(t, u.For(t).Sh(v.script(u, attempts)), attempts)
}

func (v verdict) script(u *lab.User, attempts []string) string {
	u.Write("probe.py", probeSource)
	u.Write("lab-ca.pem", lab.CA())
	return "/usr/bin/python3 -IS probe.py " + v.seconds + " '" + strings.Join(attempts, "' '") + "'"
}

func (v verdict) check(t *testing.T, r lab.Result, attempts []string) lab.Result {
	t.Helper()
	lines := strings.Split(r.OK().Stdout, "\n")
	for i, attempt := range attempts {
		if !strings.HasPrefix(lines[i], v.word) {
			t.Errorf("%s: %s; want it %s by %v", attempt, lines[i], v.word, r)
		}
	}
	return r
}

// allow returns the flags that allow the rules.
func allow(rules ...string) []string {
	var flags []string
	for _, rule := range rules {
		flags = append(flags, "--allow", rule)
	}
	return flags
}
