package etc

import (
	"crypto/md5"
	"crypto/sha256"
	"encoding/hex"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// skipped are left out even if unchanged. A profile would reset PATH, and the sandbox has the host's own of the
// directories, whose hundreds of links change without a package.
var skipped = []string{"profile", "alternatives", "ssl/certs"}

// maxFile is far above any package's file in /etc.
const maxFile = 16 << 20

// copyUnchanged copies the files that all can read and that match their checksums.
// It adds the links that lead to one of those, or into /usr.
func copyUnchanged(from, to string, sums checksums, owner spec.User) error {
	out := tree{top: to, owner: owner}
	if err := out.mkdir("."); err != nil {
		return err
	}
	var links []string
	copied := map[string]bool{}
	err := fs.WalkDir(os.DirFS(from), ".", func(name string, entry fs.DirEntry, err error) error {
		switch path := filepath.Join(from, name); {
		case err != nil: // what we cannot read, not all can
		case entry.IsDir() && (slices.Contains(skipped, name) || !isPublic(entry, 0o005)):
			return fs.SkipDir
		case slices.Contains(skipped, name):
		case entry.Type() == fs.ModeSymlink:
			links = append(links, name)
		case entry.Type().IsRegular() && sums[name] != "" && isPublic(entry, 0o004):
			// The bytes that were checked are the ones that are written.
			if data, err := files.ReadAtMost(path, maxFile); err == nil && matches(data, sums[name]) {
				for ; path != from; path = filepath.Dir(path) {
					copied[path] = true
				}
				return out.write(name, data, isPublic(entry, 0o001))
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, name := range links {
		path := filepath.Join(from, name)
		text, err := os.Readlink(path)
		if target := files.Real(path); err != nil || !copied[target] && !files.Within(target, "/usr") {
			continue
		}
		if err := out.link(name, text); err != nil {
			return err
		}
	}
	return nil
}

func isPublic(entry fs.DirEntry, bits fs.FileMode) bool {
	info, err := entry.Info()
	return err == nil && info.Mode()&bits == bits
}

func matches(data []byte, sum string) bool {
	if len(sum) == hex.EncodedLen(md5.Size) {
		digest := md5.Sum(data)
		return sum == hex.EncodeToString(digest[:])
	}
	digest := sha256.Sum256(data)
	return sum == hex.EncodeToString(digest[:])
}

// tree is a new directory that nobody else can reach.
type tree struct {
	top   string
	owner spec.User
}

func (t tree) write(name string, data []byte, executable bool) error {
	mode := fs.FileMode(0o644)
	if executable {
		mode = 0o755
	}
	return t.create(name, func(path string) error {
		if err := os.WriteFile(path, data, mode); err != nil {
			return err
		}
		return os.Chmod(path, mode) // whatever the umask
	})
}

func (t tree) link(name, text string) error {
	return t.create(name, func(path string) error { return os.Symlink(text, path) })
}

func (t tree) mkdir(name string) error {
	if files.Exists(filepath.Join(t.top, name)) {
		return nil
	}
	return t.create(name, func(path string) error { return os.Mkdir(path, 0o755) })
}

func (t tree) create(name string, makeFile func(path string) error) error {
	if name != "." {
		if err := t.mkdir(filepath.Dir(name)); err != nil {
			return err
		}
	}
	path := filepath.Join(t.top, name)
	if err := makeFile(path); err != nil {
		return err
	}
	return os.Lchown(path, int(t.owner.UID), int(t.owner.GID))
}
