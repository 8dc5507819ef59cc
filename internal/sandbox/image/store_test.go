package image

import (
	"errors"
	"os"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

// A snapshot's layer is the only copy of its files.
func TestPruneKeepsTheLayersOfWhatItCannotRead(t *testing.T) {
	for ref, isKept := range map[string]bool{
		`{"version": 2, "layers": ["other"]}`: false,
		`{"version": 2, "layers": ["one"]}`:   true,
		`{"version": 3, "layers": ["one"]}`:   true,
		`{"version": 2, "layers": ["one"`:     true,
	} {
		t.Setenv("XDG_DATA_HOME", t.TempDir())
		if err := errors.Join(os.MkdirAll(layerPath("one"), 0o700), os.Mkdir(storePath("refs"), 0o700),
			os.WriteFile(storePath("refs", "a.json"), []byte(ref), 0o600)); err != nil {
			t.Fatal(err)
		}
		_, _, err := Prune(func(Image) bool { return false })
		if files.Exists(layerPath("one")) != isKept {
			t.Errorf("%s: the layer is kept: %v, with the error %v", ref, !isKept, err)
		}
	}
}
