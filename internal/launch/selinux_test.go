package launch

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/opencontainers/selinux/go-selinux"

	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

func TestOnlyOurFilesGetTheLabel(t *testing.T) {
	const label = "system_u:object_r:container_file_t:s0:c1,c2"
	state := t.TempDir()
	ours, theirs := filepath.Join(state, "resolv.conf"), filepath.Join(t.TempDir(), "hosts")
	s := spec.Template()
	s.Linux.MountLabel = label
	for _, path := range []string{ours, theirs} {
		if err := os.WriteFile(path, nil, 0o644); err != nil {
			t.Fatal(err)
		}
		spec.BindFile(s, path, "/etc/"+filepath.Base(path))
	}
	if err := labelOwnFiles(s, state); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]bool{ours: true, theirs: false} {
		if got, _ := selinux.FileLabel(path); (got == label) != want {
			t.Errorf("%s has the label %q", path, got)
		}
	}
}
