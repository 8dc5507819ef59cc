package integration

import (
	_ "embed"
	"strings"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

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
