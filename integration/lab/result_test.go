package lab

import (
	"os"
	"path/filepath"
	"testing"
)

// spy notes that a check has failed, in place of failing the test.
type spy struct {
	testing.TB
	failed bool
}

func (s *spy) Errorf(string, ...any) { s.failed = true }
func (s *spy) Fatalf(string, ...any) { s.failed = true }

func TestFailsWantsACommandThatRan(t *testing.T) {
	for _, c := range []struct {
		verb              string
		status            int
		fails, neverStart bool
	}{
		{"sandbox", 0, false, false},
		{"sandbox", 1, true, false},
		{"sandbox", 125, false, true},
		{"sandbox", 126, false, true},
		{"sandbox", 127, false, true},
		{"sandbox", 137, true, false},
		{"sandbox", 255, true, false}, // as from ssh
		{"exec", 7, true, false},
		{"exec", 255, false, true},
	} {
		var fails, neverStarts spy
		fails.TB, neverStarts.TB = t, t
		args := []string{Runtime, c.verb}
		Result{Status: c.status, t: &fails, args: args}.Fails()
		Result{Status: c.status, t: &neverStarts, args: args}.NeverStarts()
		if fails.failed == c.fails || neverStarts.failed == c.neverStart {
			t.Errorf("%+v does not hold", c)
		}
	}
}

func TestNoLeakWantsASearchThatRan(t *testing.T) {
	dir := t.TempDir()
	Check(t, os.WriteFile(filepath.Join(dir, "file"), []byte("\x00public hush"), 0o600))
	for _, c := range []struct {
		dir, secret, control string
		passes               bool
	}{
		{dir, "absent", "public", true},
		{dir, "hush", "public", false},
		{dir, "absent", "absent too", false},
		{dir + "/missing", "absent", "public", false},
	} {
		s := &spy{TB: t}
		(&User{t: s}).NoLeak(c.dir, c.secret, c.control)
		if s.failed == c.passes {
			t.Errorf("%+v does not hold", c)
		}
	}
}
