package etc

import (
	"crypto/md5"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, path, text string, mode fs.FileMode) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, []byte(text), mode))
}

func TestDpkgChecksums(t *testing.T) {
	lib := t.TempDir()
	write(t, lib+"/dpkg/status", `Package: a
Conffiles:
 /etc/a.conf 01
 /etc/a/with space 02 obsolete
 /opt/a 03
Description: text
 /etc/described 04
`, 0o644)
	write(t, lib+"/ucf/hashfile", "05  /etc/shipped\n06  /etc/answered\n", 0o644)
	write(t, lib+"/ucf/registry", "a \t /etc/shipped\na \t /etc/answered\n", 0o644)
	write(t, lib+"/dpkg/info/a:amd64.md5sums", "05  usr/share/a/template\n", 0o644)
	got, err := readDpkg(t.Context(), lib+"/dpkg/status")
	check(t, err)
	if want := (checksums{"a.conf": "01", "a/with space": "02", "shipped": "05"}); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestOnlyUnchangedPublicFilesAreCopied(t *testing.T) {
	from, to := t.TempDir(), t.TempDir()+"/copy"
	check(t, os.Chmod(from, 0o755))
	sums := checksums{"rpm": fmt.Sprintf("%x", sha256.Sum256([]byte("stock")))}
	for _, name := range []string{"app/stock", "app/edited", "app/private", "closed/stock", "profile"} {
		sums[name] = fmt.Sprintf("%x", md5.Sum([]byte("stock")))
	}
	for name := range sums {
		write(t, filepath.Join(from, name), "stock", 0o644)
	}
	write(t, from+"/app/edited", "password", 0o644)
	write(t, from+"/app/added", "stock", 0o644)
	check(t, os.Chmod(from+"/app/private", 0o640))
	check(t, os.Chmod(from+"/closed", 0o750))
	for name, target := range map[string]string{
		"to-stock": "app/stock", "to-dir": "app", "to-usr": "/usr/bin", "to-edited": "app/edited", "to-home": "/root",
	} {
		check(t, os.Symlink(target, filepath.Join(from, name)))
	}

	check(t, copyUnchanged(from, to, sums, spec.User{UID: uint32(os.Getuid()), GID: uint32(os.Getgid())}))
	var got []string
	check(t, fs.WalkDir(os.DirFS(to), ".", func(name string, _ fs.DirEntry, err error) error {
		got = append(got, name)
		return err
	}))
	if want := []string{".", "app", "app/stock", "rpm", "to-dir", "to-stock", "to-usr"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
