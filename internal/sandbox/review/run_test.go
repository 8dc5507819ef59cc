package review

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A list that came later would miss what the host deletes first, and could outlast a short run.
func TestNamesAreListedBeforeTheCommandStarts(t *testing.T) {
	const count = 500
	project := t.TempDir()
	for n := range count {
		check(t, os.MkdirAll(filepath.Join(project, fmt.Sprint(n), "a/b/c/d"), 0o755))
	}
	r := At(filepath.Join(t.TempDir(), "review"))
	defer r.Close()
	user := spec.User{UID: uint32(os.Getuid()), GID: uint32(os.Getgid())}
	_, err := r.Enter(Run{ID: "run", Trees: []string{project}, Git: &Git{}, User: user})
	check(t, err)
	check(t, r.Begin())
	listed := r.readNames()
	for n := range count {
		if name := fmt.Sprint(n, "/a/b/c/d"); !listed[name] {
			t.Fatalf("%s is not listed", name)
		}
	}
}
