// Package home keeps the named homes of sandboxes. Each has a directory, of
// which a sandbox sees only one part:
//
//	files/        the home itself
//	visits/       a file for each run that uses it, locked while the run lasts
//	startup.json  which project last changed each start-up file
//
// Whatever is under files is the adversary's, and may change at any moment.
package home

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/files"
	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// maxPath ends a walk, each level of which holds a descriptor and its whole path.
const maxPath = 2 * unix.PathMax

// Dir returns the host's path of what a sandbox sees as its home.
func Dir(name string) string { return filepath.Join(top(name), "files") }

func top(name string) string { return filepath.Join(host.DataDir(), "homes", name) }

// Names lists the homes that exist, in order.
func Names() ([]string, error) {
	entries, err := os.ReadDir(top(""))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var names []string
	for _, entry := range entries {
		if entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// lock takes the lock under which a home's records change. It is on a
// directory that no sandbox can open, so none can hold it against us.
func lock(name string) (*os.File, error) {
	f, err := files.Lock(top(name), unix.LOCK_EX)
	if err != nil {
		return nil, err
	}
	if !files.Same(top(name), fmt.Sprintf("/proc/self/fd/%d", f.Fd())) {
		f.Close()
		return nil, fs.ErrNotExist // removed while we waited
	}
	return f, nil
}

// lockExisting is lock for a name that the user typed.
func lockExisting(name string) (*os.File, error) {
	if _, err := spec.ParseHomeName(name); err != nil {
		return nil, err
	}
	f, err := lock(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no home %s\nhint: aisb-runtime home ls lists them", name)
	}
	return f, err
}

// Remove deletes a home that no sandbox is using.
func Remove(name string) error {
	held, err := lockExisting(name)
	if err != nil {
		return err
	}
	defer held.Close()
	visits, err := readVisits(name)
	if err != nil {
		return err
	}
	for _, v := range visits {
		if v.live {
			return fmt.Errorf("the home %s is in use by a sandbox in %s\nhint: end that sandbox first; aisb-runtime list shows it", name, v.project)
		}
	}
	root, err := os.OpenRoot(top(name))
	if err != nil {
		return err
	}
	defer root.Close()
	loosen(root)
	if err := os.RemoveAll(top(name)); err != nil {
		return fmt.Errorf("remove the home %s: %w", name, err)
	}
	return nil
}

// loosen readies a tree for RemoveAll, which reports what remains in its way.
// Go's module cache, for one, is made of read-only directories. And RemoveAll
// needs a descriptor for each level, so deep branches are moved to the top.
func loosen(root *os.Root) {
	const maxDepth = 16 // at 256 bytes a name, well within maxPath
	for queue := []string{"."}; len(queue) > 0; queue = queue[1:] {
		walkIn(root, queue[0], func(parent *os.Root, info fs.FileInfo) bool {
			_ = openUp(parent, info.Name(), info)
			path, _ := filepath.Rel(root.Name(), filepath.Join(parent.Name(), info.Name())) // one is below the other
			if info.IsDir() && strings.Count(path, "/") >= maxDepth {
				if name := rand.Text(); root.Rename(path, name) == nil {
					queue = append(queue, name)
				}
			}
			return true
		})
	}
}

// openUp gives a directory's owner back the access that a sandbox took away.
func openUp(root *os.Root, path string, info fs.FileInfo) error {
	if !info.IsDir() || info.Mode()&0o700 == 0o700 {
		return nil
	}
	return root.Chmod(path, info.Mode()|0o700)
}

// walk visits all that is below root, parents first, and follows no link. It
// stops when visit returns false, and reports whether it saw everything.
// Unlike fs.WalkDir it takes names that are not UTF-8, and never opens a FIFO.
func walk(root *os.Root, visit func(parent *os.Root, info fs.FileInfo) bool) (complete bool) {
	dir, err := root.Open(".")
	if err != nil {
		return false
	}
	names, err := dir.Readdirnames(-1)
	dir.Close()
	complete = err == nil
	for _, name := range names {
		info, err := root.Lstat(name)
		if err != nil {
			complete = false
			continue
		}
		if !visit(root, info) {
			return false
		}
		if info.IsDir() && !walkIn(root, name, visit) {
			complete = false
		}
	}
	return complete
}

// walkIn is walk for a directory in root.
func walkIn(root *os.Root, path string, visit func(parent *os.Root, info fs.FileInfo) bool) (complete bool) {
	if len(root.Name()) > maxPath {
		return false
	}
	// With the dot, the open fails at once if path has become a FIFO.
	below, err := root.OpenRoot(path + "/.")
	if err != nil {
		return false
	}
	defer below.Close()
	return walk(below, visit)
}
