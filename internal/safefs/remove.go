package safefs

import (
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

// RemoveAll is [os.RemoveAll] for a tree that may have read-only directories,
// as Go's module cache does, or more levels than there are descriptors.
func RemoveAll(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	// What fails here shows in the second attempt.
	_ = os.Chmod(dir, 0o700)
	if root, err := os.OpenRoot(dir); err == nil {
		loosen(root)
		root.Close()
	}
	return os.RemoveAll(dir)
}

// loosen opens up each directory, and moves deep branches to the top.
func loosen(root *os.Root) {
	const maxDepth = 15 // at 256 bytes a name, within the longest path
	for queue := []string{"."}; len(queue) > 0; queue = queue[1:] {
		branch, err := root.OpenRoot(queue[0])
		if err != nil {
			continue
		}
		_ = Walk(branch, func(e Entry) error {
			if !e.Type.IsDir() || e.Err != nil {
				return nil
			}
			_ = e.Dir.Chmod(e.Name, 0o700)
			if strings.Count(e.Path, "/") < maxDepth {
				return nil
			}
			if name := rand.Text(); root.Rename(path.Join(queue[0], e.Path), name) == nil {
				queue = append(queue, name)
			}
			return fs.SkipDir
		})
		branch.Close()
	}
}

// SetAside renames a file to a name that no program looks for, and returns that.
func SetAside(dir *os.Root, name string) (string, error) {
	aside := AsideName(name)
	return aside, dir.Rename(name, aside)
}

// AsideMark begins the extension of a file that was set aside.
const AsideMark = ".aside-"

// AsideName returns a new name for a file that is to be set aside.
func AsideName(name string) string { return name + AsideMark + strings.ToLower(rand.Text()[:6]) }

// OpenUp gives the owner back access to a directory that was closed after a time,
// as [Changed] has it. It reports whether there was any to give.
func OpenUp(dir string, after int64) bool {
	fd, err := unix.Openat2(unix.AT_FDCWD, dir, &unix.OpenHow{
		Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS,
	})
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	var st unix.Stat_t
	if unix.Fstat(fd, &st) != nil || st.Ctim.Nano() < after || st.Mode&0o700 == 0o700 {
		return false
	}
	return unix.Chmod(fmt.Sprint("/proc/self/fd/", fd), st.Mode&0o7777|0o700) == nil
}
