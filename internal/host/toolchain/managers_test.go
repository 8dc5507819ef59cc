package toolchain

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Only mise's own files are cut down to their tools, whatever the directories above them are called.
func TestPinsAboveTheProject(t *testing.T) {
	above := filepath.Join(t.TempDir(), "on-premises")
	if err := os.Mkdir(above, 0o755); err != nil {
		t.Fatal(err)
	}
	never := func(string) bool { return false }
	s := NewSearch(Sandbox{
		Dir: above + "/app", Has: never, CanWrite: never, InProject: never, CanCreate: func(string) bool { return true },
		ProjectOf: func(string) string { return "" },
	})
	for name, c := range map[string]struct{ text, kept string }{
		"rust-toolchain.toml": {"[toolchain]\nchannel = '1.80'\n", "1.80"},
		"mise.toml":           {"[tools]\nnode = '22'\n[env]\nKEY = 'hunter2'\n", "22"},
		".mise.toml":          {"[tools]\nnode = '20'\n[env]\nKEY = 'hunter2'\n", "20"},
	} {
		path := filepath.Join(above, name)
		if err := os.WriteFile(path, []byte(c.text), 0o644); err != nil {
			t.Fatal(err)
		}
		s.addPins(name)
		if got := s.view.Files[path]; !strings.Contains(got, c.kept) || strings.Contains(got, "hunter2") {
			t.Errorf("%s is copied as %q", name, got)
		}
	}
}
