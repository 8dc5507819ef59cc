package image

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// stack makes layers, the highest first, of entries: "file", "link->target" or "deleted!".
func stack(t *testing.T, layers ...string) (root Dir) {
	for _, entries := range layers {
		dir := t.TempDir()
		for entry := range strings.FieldsSeq(entries) {
			name, target, isLink := strings.Cut(entry, "->")
			path, isWhiteout := strings.CutSuffix(filepath.Join(dir, name), "!")
			err := os.MkdirAll(filepath.Dir(path), 0o755)
			switch {
			case isLink:
				err = errors.Join(err, os.Symlink(target, path))
			case isWhiteout:
				err = errors.Join(err, unix.Mknod(path, unix.S_IFCHR, 0))
			default:
				err = errors.Join(err, os.WriteFile(path, []byte(name), 0o644))
			}
			if err != nil {
				t.Fatal(err)
			}
		}
		root = append(root, dir)
	}
	return root
}

func TestResolveStaysInTheImage(t *testing.T) {
	root := stack(t, "app->/usr/app usr/up->../../../etc usr/gone! loop->loop host->/etc/hostname",
		"usr/app/main usr/gone etc/passwd app/hidden")
	for name, want := range map[string]struct {
		path string
		err  error
	}{
		"/":               {"/", nil},
		"/app/main":       {"/usr/app/main", nil},
		"/app/../app":     {"/usr/app", nil},
		"/usr/up/passwd":  {"/etc/passwd", nil},
		"/app/hidden":     {"/usr/app/hidden", fs.ErrNotExist},
		"/app/new/deeper": {"/usr/app/new/deeper", fs.ErrNotExist},
		"/usr/gone":       {"/usr/gone", fs.ErrNotExist},
		"/host":           {"/etc/hostname", fs.ErrNotExist},
		"/loop":           {"/loop", unix.ELOOP},
	} {
		if got, _, err := root.Resolve(name); got != want.path || !errors.Is(err, want.err) {
			t.Errorf("%s is %s, with the error %v", name, got, err)
		}
	}
}

func TestWalkShowsWhatAnOverlayWould(t *testing.T) {
	var got []string
	err := stack(t, "a/new b! c", "a/old b/file c/file d").Walk("", func(path string, _ File) { got = append(got, path) })
	if want := []string{"a", "a/new", "a/old", "c", "d"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, with the error %v", got, err)
	}
}
