package safefs

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"

	"golang.org/x/sys/unix"
)

// Replace makes name in root a new file, which fill writes and which starts with
// mode 0600. A file that is there is replaced whole or not at all, and is never
// written through. The new one has no name until it is complete, so a kill leaves
// no part of it.
func Replace(root *os.Root, name string, fill func(*os.File) error) error {
	dir, err := root.OpenFile(path.Dir(name)+"/.", unix.O_PATH, 0)
	if err != nil {
		return err
	}
	defer dir.Close()
	fd, err := unix.Openat(int(dir.Fd()), ".", unix.O_TMPFILE|unix.O_WRONLY|unix.O_CLOEXEC, 0o600)
	if errors.Is(err, unix.EOPNOTSUPP) {
		return replaceByRename(root, name, fill)
	}
	if err != nil {
		return &os.PathError{Op: "create", Path: name, Err: err}
	}
	f := os.NewFile(uintptr(fd), name)
	defer f.Close()
	if err := fill(f); err != nil {
		return fmt.Errorf("write %s: %w", name, err)
	}
	return place(root, name, func(name string) error {
		// AT_EMPTY_PATH would need a capability.
		err := unix.Linkat(unix.AT_FDCWD, procPath(f), int(dir.Fd()), path.Base(name), unix.AT_SYMLINK_FOLLOW)
		if err != nil {
			return &os.PathError{Op: "create", Path: name, Err: err}
		}
		return nil
	})
}

// replaceByRename is Replace for a file system that has no unnamed files, such as NFS.
func replaceByRename(root *os.Root, name string, fill func(*os.File) error) error {
	partial := path.Join(path.Dir(name), ".aisb-"+rand.Text())
	f, err := root.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	err = errors.Join(fill(f), f.Close())
	if err == nil {
		err = root.Rename(partial, name)
	}
	if err != nil {
		_ = root.Remove(partial) // the first error is the one to report
		return fmt.Errorf("write %s: %w", name, err)
	}
	return nil
}

// place has create make a whole file or link in one step, and puts that at name.
//
// Only a rename replaces a name, so that takes two steps. The name in between
// follows from the final one: if a kill comes there, the next call finds it.
func place(root *os.Root, name string, create func(name string) error) error {
	if err := create(name); !errors.Is(err, fs.ErrExist) {
		return err
	}
	staged := stagedName(name)
	commit := func() error {
		err := root.Rename(staged, name)
		if errors.Is(err, fs.ErrNotExist) {
			return nil // a concurrent call has done it for us
		}
		return err
	}
	err := create(staged)
	for tries := 0; errors.Is(err, fs.ErrExist) && tries < 10; tries++ {
		if err = commit(); err == nil {
			err = create(staged)
		}
	}
	if err == nil {
		err = commit()
	}
	if err != nil {
		_ = root.Remove(staged) // it may never have been made
		return fmt.Errorf("replace %s: %w", name, errors.Unwrap(err))
	}
	return nil
}

func stagedName(name string) string {
	sum := sha256.Sum256([]byte(path.Base(name)))
	return path.Join(path.Dir(name), fmt.Sprintf(".aisb-%x", sum[:8]))
}

func procPath(f *os.File) string { return fmt.Sprintf("/proc/self/fd/%d", f.Fd()) }
