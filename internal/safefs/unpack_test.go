package safefs

import (
	"archive/tar"
	"bytes"
	"os"
	"strings"
	"testing"
)

func TestUnpackStaysBelowItsName(t *testing.T) {
	for entries, whole := range map[string]bool{
		"./ dir/ dir/file dir/up->../dir": true,
		"./ ../file":                      false,
		"./ /file":                        false,
		"./ dir/ dir/../../file":          false,
		"./ ../":                          false,
		"file":                            false,
		".->other":                        false,
		"./ up->..":                       false,
		"./ self->. self/up->..":          false,
		"./ self->. self/ self/up->..":    false,
	} {
		var stream bytes.Buffer
		w := tar.NewWriter(&stream)
		for entry := range strings.FieldsSeq(entries) {
			h := tar.Header{Typeflag: tar.TypeReg, Name: entry, Mode: 0o755}
			if name, isDir := strings.CutSuffix(entry, "/"); isDir {
				h.Typeflag, h.Name = tar.TypeDir, name
			} else if name, target, isLink := strings.Cut(entry, "->"); isLink {
				h.Typeflag, h.Name, h.Linkname = tar.TypeSymlink, name, target
			}
			if err := w.WriteHeader(&h); err != nil {
				t.Fatal(err)
			}
		}
		root, err := os.OpenRoot(t.TempDir())
		if err != nil || w.Close() != nil {
			t.Fatal(err)
		}
		omitted, err := Unpack(&stream, Target{root, func(bool) (string, error) { return "copy", nil }, true})
		if got := err == nil && len(omitted) == 0; got != whole {
			t.Errorf("%s: %v, with %v left out", entries, err, omitted)
		}
		beside, _ := List(root)
		if _, err := root.Lstat("copy/up"); err == nil || len(beside) > 1 {
			t.Errorf("%s: a link leads out, or the directory has %v", entries, beside)
		}
	}
}
