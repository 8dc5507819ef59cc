// Package safefs reads, copies and removes directory trees that a sandbox has
// written, and may still be writing. No link leads it out of a tree, and no FIFO
// holds it up.
package safefs

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Entry is a file that Walk has come to.
type Entry struct {
	// Dir holds the file under Name. Path is relative to the top of the walk.
	Dir        *os.Root
	Name, Path string
	Type       fs.FileMode
	// Err is set on a second visit to a directory that could not be read.
	Err error
}

// Walk visits all that is below root, parents first and in order. visit may
// return [fs.SkipDir] to stay out of a directory, and any other error to stop.
// Unlike [fs.WalkDir] it takes names that are not UTF-8.
func Walk(root *os.Root, visit func(Entry) error) error {
	entries, err := List(root)
	if err != nil {
		return err
	}
	return walk(root, "", entries, visit)
}

func walk(dir *os.Root, prefix string, entries []fs.DirEntry, visit func(Entry) error) error {
	for _, entry := range entries {
		e := Entry{Dir: dir, Name: entry.Name(), Path: prefix + entry.Name(), Type: entry.Type()}
		err := visit(e)
		if err == nil && entry.IsDir() {
			err = descend(e, visit)
		}
		if err != nil && !errors.Is(err, fs.SkipDir) {
			return err
		}
	}
	return nil
}

func descend(e Entry, visit func(Entry) error) error {
	var entries []fs.DirEntry
	// With the dot, the open fails at once if the name has become a FIFO.
	below, err := e.Dir.OpenRoot(e.Name + "/.")
	if err == nil {
		defer below.Close()
		entries, err = List(below)
	}
	if len(e.Path) > unix.PathMax {
		err = unix.ENAMETOOLONG
	}
	e.Err = err
	if err != nil {
		return visit(e)
	}
	return walk(below, e.Path+"/", entries, visit)
}

// List returns the names and types in a directory, in order.
func List(dir *os.Root) ([]fs.DirEntry, error) {
	opened, err := dir.Open(".")
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	// A file of a Root would stat every entry.
	fd, err := unix.FcntlInt(opened.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("dup", err)
	}
	f := os.NewFile(uintptr(fd), dir.Name())
	defer f.Close()
	entries, err := f.ReadDir(-1)
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, err
}

// Sub opens a directory below root. Unlike [os.Root.OpenRoot], it fails on any
// link, also one that stays inside.
func Sub(root *os.Root, name string) (*os.Root, error) {
	top, err := root.Open(".")
	if err != nil {
		return nil, err
	}
	defer top.Close()
	fd, err := unix.Openat2(int(top.Fd()), name, &unix.OpenHow{
		Flags:   unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS,
	})
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: path.Join(root.Name(), name), Err: err}
	}
	dir := os.NewFile(uintptr(fd), name)
	defer dir.Close()
	return RootOf(dir)
}

// RootOf returns the tree below an open directory.
func RootOf(dir *os.File) (*os.Root, error) {
	return os.OpenRoot(fmt.Sprintf("/proc/self/fd/%d/.", dir.Fd()))
}

// In calls f with the directory that holds name, reached by no link, and with
// the last part of name.
func In(root *os.Root, name string, f func(dir *os.Root, base string) error) error {
	dir, err := Sub(root, path.Dir(name))
	if err != nil {
		return err
	}
	defer dir.Close()
	return f(dir, path.Base(name))
}

// IsAbsent reports whether err says that a path has no file, or has one only by
// way of a link.
func IsAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}

// Open opens a regular file for reading.
func Open(root *os.Root, name string) (*os.File, fs.FileInfo, error) {
	f, err := root.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	info, err := f.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%s is not a regular file", name)
	}
	if err != nil {
		f.Close()
		return nil, nil, err
	}
	return f, info, nil
}

// ReadFile reads a regular file of at most limit bytes.
func ReadFile(root *os.Root, name string, limit int64) ([]byte, error) {
	f, _, err := Open(root, name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, limit+1))
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("%s has more than %d bytes", name, limit)
	}
	return data, err
}

// Stat returns what only the kernel's own record of a file has.
func Stat(info fs.FileInfo) *syscall.Stat_t { return info.Sys().(*syscall.Stat_t) }

// Changed returns when a file last changed in any way, in nanoseconds. No
// program can set that time.
func Changed(info fs.FileInfo) int64 { return Stat(info).Ctim.Nano() }

// IsRacy reports whether a file changed so shortly before it was looked at that its next change may get the same time.
func IsRacy(changed unix.Timespec, looked time.Time) bool {
	tick := 20 * time.Millisecond
	if changed.Nsec == 0 { // the file system counts seconds
		tick = 2 * time.Second
	}
	return changed.Nano() > looked.UnixNano()-int64(tick)
}
