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

// Without podman's list, an image's annotations would pass for the user's.
func TestImageAnnotationsNeedAReadableList(t *testing.T) {
	for list, fails := range map[string]bool{`[{"id": "a"}]`: false, `[{"id": "a", "image"`: true} {
		containers := filepath.Join(t.TempDir(), "overlay-containers")
		if err := os.Mkdir(containers, 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(containers+"/containers.json", []byte(list), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := ImageAnnotations(containers + "/a/userdata"); (err != nil) != fails {
			t.Errorf("%s: the error is %v", list, err)
		}
	}
}
