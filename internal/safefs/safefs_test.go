package safefs

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

// However the links that staysIn admits combine, none leads out.
func TestContainedLinksStayIn(t *testing.T) {
	base := t.TempDir()
	part := rapid.SampledFrom([]string{"..", "..", ".", "d", "x", "y", ""})
	var admitted int
	rapid.Check(t, func(t *rapid.T) {
		top, _ := os.MkdirTemp(base, "")
		if err := os.MkdirAll(top+"/d/d", 0o755); err != nil {
			t.Fatal(err)
		}
		links := []string{"x", "y", "d/x", "d/y", "d/d/x"}
		for _, link := range links {
			if target := strings.Join(rapid.SliceOfN(part, 1, 3).Draw(t, link), "/"); staysIn(link, target) &&
				os.Symlink(target, filepath.Join(top, link)) == nil {
				admitted++
			}
		}
		for _, link := range links {
			if target, err := filepath.EvalSymlinks(filepath.Join(top, link)); err == nil &&
				!files.Within(target, files.Real(top)) {
				t.Fatalf("%s leads to %s", link, target)
			}
		}
	})
	if admitted == 0 {
		t.Error("no link was admitted")
	}
}
