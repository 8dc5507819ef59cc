package safefs

import (
	"archive/tar"
	"bytes"
	"os"
	"strings"
	"testing"
)

// unpackEntries unpacks to "copy" a stream of FILE, DIR/ and LINK->TARGET.
func unpackEntries(t *testing.T, root *os.Root, entries string) ([]Omission, error) {
	var stream bytes.Buffer
	w := tar.NewWriter(&stream)
	for entry := range strings.FieldsSeq(entries) {
		h := tar.Header{Typeflag: tar.TypeReg, Name: entry, Mode: 0o755}
		if name, isDir := strings.CutSuffix(entry, "/"); isDir {
			h.Typeflag, h.Name = tar.TypeDir, name
		} else if name, target, isLink := strings.Cut(entry, "->"); isLink {
			h.Typeflag, h.Name, h.Linkname = tar.TypeSymlink, name, target
		}
		must(t, w.WriteHeader(&h))
	}
	must(t, w.Close())
	return Unpack(&stream, Target{root, func(bool) (string, error) { return "copy", nil }, true})
}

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
		root, err := os.OpenRoot(t.TempDir())
		must(t, err)
		omitted, err := unpackEntries(t, root, entries)
		if got := err == nil && len(omitted) == 0; got != whole {
			t.Errorf("%s: %v, with %v left out", entries, err, omitted)
		}
		beside, _ := List(root)
		if _, err := root.Lstat("copy/up"); err == nil || len(beside) > 1 {
			t.Errorf("%s: a link leads out, or the directory has %v", entries, beside)
		}
	}
}

// What an earlier copy made a link is a directory in a later one, whose links then land higher than they seem to.
func TestUnpackOverAnEarlierLink(t *testing.T) {
	for entries, leadsOut := range map[string]bool{
		"./ self/ self/up->..":                  true,
		"./ self/ self/dir/ self/dir/up->../..": true,
		"./ self/ self/dir/ self/dir/up->..":    false,
		"./ self/ self/file self/link->file":    false,
	} {
		root, err := os.OpenRoot(t.TempDir())
		must(t, err)
		_, err = unpackEntries(t, root, "./ self->.")
		must(t, err)
		omitted, err := unpackEntries(t, root, entries)
		if err != nil || (len(omitted) > 0) != leadsOut {
			t.Errorf("%s: %v, with %v left out", entries, err, omitted)
		}
	}
}
