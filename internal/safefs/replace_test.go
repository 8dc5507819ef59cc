package safefs

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"testing"
)

func TestReplace(t *testing.T) {
	for way, replace := range map[string]func(*os.Root, string, func(*os.File) error) error{
		"unnamed": Replace, "by rename": replaceByRename,
	} {
		t.Run(way, func(t *testing.T) {
			root, err := os.OpenRoot(t.TempDir())
			must(t, err)
			defer root.Close()
			write := func(name, text string, outcome error) error {
				return replace(root, name, func(f *os.File) error {
					_, err := f.WriteString(text)
					return errors.Join(err, outcome)
				})
			}
			must(t, write("a", "old", nil))
			must(t, root.Symlink("a", "link"))
			must(t, write("link", "new", nil))
			for _, name := range []string{"a", "absent"} {
				if err := write(name, "half", fs.ErrClosed); !errors.Is(err, fs.ErrClosed) {
					t.Errorf("a failed write of %s gave %v", name, err)
				}
			}
			wantFiles(t, root, "a=old", "link=new")
		})
	}
}

func TestReplaceClearsWhatAKillLeft(t *testing.T) {
	root, err := os.OpenRoot(t.TempDir())
	must(t, err)
	defer root.Close()
	must(t, root.WriteFile("a", []byte("old"), 0o600))
	must(t, root.WriteFile(stagedName("a"), []byte("killed"), 0o600))
	must(t, Replace(root, "a", func(f *os.File) error {
		_, err := f.WriteString("new")
		return err
	}))
	wantFiles(t, root, "a=new")
}

func wantFiles(t *testing.T, root *os.Root, want ...string) {
	t.Helper()
	entries, err := List(root)
	must(t, err)
	var got []string
	for _, entry := range entries {
		data, err := root.ReadFile(entry.Name())
		must(t, err)
		got = append(got, entry.Name()+"="+string(data))
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
