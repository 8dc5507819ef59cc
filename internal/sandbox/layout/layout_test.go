package layout

import (
	"slices"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/home"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

func TestCheckDestination(t *testing.T) {
	for path, allowed := range map[string]bool{
		"/": false, "/usr": false, "/etc": false, "/home": false, "/run": false, "/dev": false,
		"/proc/1": false, "/sys": false, "/run/aisb/x": false, "/home/sandbox/.agents/x": false,
		"/usr/local": true, "/etc/pip.conf": true, "/home/sandbox/data": true, "/processes": true,
	} {
		if err := checkDestination(path); (err == nil) != allowed {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func TestHomeMountPoints(t *testing.T) {
	dir := t.TempDir()
	got := homeMountPoints([]spec.Bind{
		{Source: dir, Destination: "/home/sandbox/a/inner"},
		{Source: dir, Destination: "/home/sandbox/a"},
		{Source: "/dev/null", Destination: "/home/sandbox/a.conf"},
		{Source: dir, Destination: "/home/sandboxes"},
	})
	want := []home.MountPoint{{Path: ".agents", IsDir: true}, {Path: "a", IsDir: true}, {Path: "a.conf"}}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
