package host

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

func TestRunsCatatonit(t *testing.T) {
	write := func(dir, content string) string {
		if err := os.WriteFile(filepath.Join(dir, "catatonit"), []byte(content), 0o755); err != nil {
			t.Fatal(err)
		}
		return dir
	}
	hosts, copied, forged := write(t.TempDir(), "real"), write(t.TempDir(), "real"), write(t.TempDir(), "fake")
	t.Setenv("PATH", hosts)
	for _, c := range []struct {
		root, mounted string
		want          bool
	}{{copied, "", true}, {forged, "", false}, {copied, forged, false}, {forged, hosts, true}} {
		s := &specs.Spec{Root: &specs.Root{Path: c.root}, Process: &specs.Process{Args: []string{"/catatonit", "-P"}}}
		if c.mounted != "" {
			spec.BindFile(s, c.mounted+"/catatonit", "/catatonit")
		}
		if got := RunsCatatonit(s, "/"); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}
