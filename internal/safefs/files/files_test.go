package files

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestFollowNamesEveryLink(t *testing.T) {
	dir := Real(t.TempDir())
	for link, target := range map[string]string{"first": "second/file", "second": dir + "/missing"} {
		if err := os.Symlink(target, filepath.Join(dir, link)); err != nil {
			t.Fatal(err)
		}
	}
	target, turns := Follow(dir + "/first")
	if target != dir+"/missing/file" || !slices.Equal(turns, []string{dir + "/first", dir + "/second"}) {
		t.Errorf("got %s by way of %q", target, turns)
	}
}

func TestRealAgreesWithTheKernel(t *testing.T) {
	parts := rapid.SampledFrom([]string{"a", "b", "x", "y", "..", "."})
	path := rapid.Custom(func(t *rapid.T) string { return parts.Draw(t, "head") + "/" + parts.Draw(t, "tail") })
	base := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp(base, "")
		if err == nil {
			err = os.MkdirAll(dir+"/a/b", 0o700)
		}
		for _, link := range []string{"x", "y", "a/x", "a/b/y"} {
			if err == nil {
				err = os.Symlink(path.Draw(t, link), dir+"/"+link)
			}
		}
		if err != nil {
			t.Fatal(err)
		}
		asked := dir + "/" + path.Draw(t, "asked")
		if got := Real(asked); Exists(asked) && !Same(got, asked) {
			t.Fatalf("%s does not lead to %s", asked, got)
		}
	})
}
