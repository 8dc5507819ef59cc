package layout

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// If a link led a read-only mount astray and is gone again, the writable mount around it shows the same file.
func TestCheckMountWantsAMount(t *testing.T) {
	root, err := unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(root)
	for path, isMount := range map[string]bool{"/proc": true, "/proc/fs": false} {
		if err := checkMount(root, spec.Bind{Source: path, Destination: path}); (err == nil) != isMount {
			t.Errorf("%s: %v", path, err)
		}
	}
}
