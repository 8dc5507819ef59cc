package repo

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
)

// Layer is an open directory in which no link is followed. An [os.Root] would
// follow one that stays inside, such as logs/HEAD to config.
type Layer struct{ dir *os.File }

// OpenLayer opens a directory.
func OpenLayer(dir string) (Layer, error) {
	f, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
	return Layer{f}, err
}

// LayerOf returns the layer of an open directory, and takes that over.
func LayerOf(dir *os.File) Layer { return Layer{dir} }

// File returns the directory, to pass to another program.
func (l Layer) File() *os.File { return l.dir }

// Sub opens a directory in the layer.
func (l Layer) Sub(name string) (Layer, error) {
	f, err := l.openFile(name, os.O_RDONLY|unix.O_DIRECTORY, 0)
	return Layer{f}, err
}

// Close closes the directory, if it was opened.
func (l Layer) Close() { l.dir.Close() }

func (l Layer) open(name string, flags int, mode uint32) (int, error) {
	fd, err := unix.Openat2(int(l.dir.Fd()), "./"+name, &unix.OpenHow{
		Flags:   uint64(flags | unix.O_NOFOLLOW | unix.O_CLOEXEC),
		Mode:    uint64(mode),
		Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS,
	})
	return fd, l.wrap("open", name, err)
}

func (l Layer) wrap(op, name string, err error) error {
	if err == nil {
		return nil
	}
	return &os.PathError{Op: op, Path: path.Join(l.dir.Name(), name), Err: err}
}

func (l Layer) openFile(name string, flags int, mode uint32) (*os.File, error) {
	fd, err := l.open(name, flags, mode)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), path.Join(l.dir.Name(), name)), nil
}

// Open opens a regular file.
func (l Layer) Open(name string, flags int) (*os.File, error) {
	f, err := l.openFile(name, flags|unix.O_NONBLOCK, 0) // a FIFO must not hold us up
	if err != nil {
		return nil, err
	}
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		f.Close()
		return nil, l.wrap("open", name, unix.EINVAL)
	}
	return f, nil
}

// Create makes a file that does not exist yet, and the directories above it.
func (l Layer) Create(name string, flags int, mode uint32) (f *os.File, err error) {
	err = l.withParents(name, func() error {
		f, err = l.openFile(name, flags|os.O_CREATE|os.O_EXCL, mode)
		return err
	})
	return f, err
}

// withParents calls f, and again if the directories above name had to be made.
func (l Layer) withParents(name string, f func() error) error {
	if err := f(); !errors.Is(err, unix.ENOENT) || !strings.Contains(name, "/") {
		return err
	}
	if err := l.Mkdir(path.Dir(name)); err != nil && !errors.Is(err, unix.EEXIST) {
		return err
	}
	return f()
}

// in calls f with the directory that holds name.
func (l Layer) in(op, name string, f func(dir int, base string) error) error {
	parent, base := path.Split(name)
	if parent == "" {
		return l.wrap(op, name, f(int(l.dir.Fd()), base))
	}
	dir, err := l.open(parent, unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	return l.wrap(op, name, f(dir, base))
}

// Stat describes a file of any type.
func (l Layer) Stat(name string) (st unix.Stat_t, err error) {
	if !strings.Contains(name, "/") {
		err = unix.Fstatat(int(l.dir.Fd()), name, &st, unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH)
		return st, l.wrap("stat", name, err)
	}
	fd, err := l.open(name, unix.O_PATH, 0)
	if err != nil {
		return st, err
	}
	defer unix.Close(fd)
	err = unix.Fstat(fd, &st)
	return st, l.wrap("stat", name, err)
}

// Has reports whether there is a file of a type, such as S_IFDIR, at name.
func (l Layer) Has(name string, kind uint32) bool {
	st, err := l.Stat(name)
	return err == nil && st.Mode&unix.S_IFMT == kind
}

// Mkdir makes a directory, and those above it, with the permissions of its parent.
func (l Layer) Mkdir(name string) error {
	return l.withParents(name, func() error {
		return l.in("mkdir", name, func(dir int, base string) error {
			var parent unix.Stat_t
			if err := unix.Fstat(dir, &parent); err != nil {
				return err
			}
			if err := unix.Mkdirat(dir, base, parent.Mode&0o777|0o700); err != nil || parent.Mode&0o020 == 0 {
				return err
			}
			return unix.Fchmodat(dir, base, parent.Mode&0o2777|0o700, 0) // a group shares it, whatever our umask
		})
	})
}

// Symlink makes a link, and the directories above it.
func (l Layer) Symlink(target, name string) error {
	return l.withParents(name, func() error {
		return l.in("symlink", name, func(dir int, base string) error { return unix.Symlinkat(target, dir, base) })
	})
}

// Readlink returns where a link leads.
func (l Layer) Readlink(name string) (string, error) {
	buf, n := make([]byte, unix.PathMax), 0
	err := l.in("readlink", name, func(dir int, base string) (err error) {
		n, err = unix.Readlinkat(dir, base, buf)
		return err
	})
	return string(buf[:max(n, 0)]), err
}

// Touch sets a file's times to now.
func (l Layer) Touch(name string) error {
	return l.in("touch", name, func(dir int, base string) error {
		return unix.UtimesNanoAt(dir, base, nil, unix.AT_SYMLINK_NOFOLLOW)
	})
}

// Unlink removes a file.
func (l Layer) Unlink(name string) error {
	return l.in("unlink", name, func(dir int, base string) error { return unix.Unlinkat(dir, base, 0) })
}

// Rmdir removes an empty directory.
func (l Layer) Rmdir(name string) error {
	return l.in("rmdir", name, func(dir int, base string) error { return unix.Unlinkat(dir, base, unix.AT_REMOVEDIR) })
}

// RemoveAll removes whatever is at name.
func (l Layer) RemoveAll(name string) error {
	if err := l.Unlink(name); !errors.Is(err, unix.EISDIR) {
		return IfPresent(err)
	}
	return l.in("remove", name, func(dir int, base string) error {
		return safefs.RemoveAll(fmt.Sprintf("/proc/self/fd/%d/%s", dir, base))
	})
}

// IfPresent drops an error that only says that there was no file.
func IfPresent(err error) error {
	if safefs.IsAbsent(err) {
		return nil
	}
	return err
}

// pair calls f with the directories of two names, and makes those of the second.
func (l Layer) pair(op, from string, to Layer, name string, f func(int, string, int, string) error) error {
	return to.withParents(name, func() error {
		return l.in(op, from, func(oldDir int, oldBase string) error {
			return to.in(op, name, func(dir int, base string) error { return f(oldDir, oldBase, dir, base) })
		})
	})
}

// Rename moves a file to a layer on the same file system.
func (l Layer) Rename(from string, to Layer, name string) error {
	return l.pair("rename", from, to, name, unix.Renameat)
}

// Link gives a file a second name, in a layer on the same file system.
func (l Layer) Link(from string, to Layer, name string) error {
	return l.pair("link", from, to, name, func(oldDir int, oldBase string, dir int, base string) error {
		return unix.Linkat(oldDir, oldBase, dir, base, 0)
	})
}

// renameNew is Rename, but fails if name exists.
func (l Layer) renameNew(from, name string) error {
	err := l.pair("rename", from, l, name, func(oldDir int, oldBase string, dir int, base string) error {
		return unix.Renameat2(oldDir, oldBase, dir, base, unix.RENAME_NOREPLACE)
	})
	if !errors.Is(err, unix.EINVAL) {
		return err
	}
	// NFS lacks that flag.
	if err := l.Link(from, l, name); err != nil {
		return err
	}
	return l.Unlink(from)
}

// List returns the entries of a directory, in order.
func (l Layer) List(name string) ([]fs.DirEntry, error) {
	dir, err := l.Sub(name)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	entries, err := dir.dir.ReadDir(-1)
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, err
}

// Walk visits all that is below a directory, if there is one. visit may return [fs.SkipDir].
func (l Layer) Walk(dir string, visit func(name string, kind fs.FileMode) error) error {
	entries, err := l.List(dir)
	if err != nil {
		return IfPresent(err)
	}
	for _, entry := range entries {
		name := path.Join(dir, entry.Name())
		err := visit(name, entry.Type())
		if err == nil && entry.IsDir() {
			err = l.Walk(name, visit)
		}
		if err != nil && !errors.Is(err, fs.SkipDir) {
			return err
		}
	}
	return nil
}

// MaxFile bounds a file that is checked in memory. The index of a million files fits.
const MaxFile = 512 << 20

// ReadFile reads a regular file.
func (l Layer) ReadFile(name string) ([]byte, error) {
	f, err := l.Open(name, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return ReadAll(f)
}

// ReadAll reads a file from its start.
func ReadAll(f *os.File) ([]byte, error) {
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() > MaxFile {
		return nil, &os.PathError{Op: "read", Path: f.Name(), Err: unix.EFBIG}
	}
	data := make([]byte, info.Size())
	n, err := f.ReadAt(data, 0)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return data[:n], err
}

// Whole reads a file from its start, wherever its offset is.
func Whole(f *os.File) io.Reader { return io.NewSectionReader(f, 0, 1<<62) }

// WriteFile replaces a file of our own in one step.
func (l Layer) WriteFile(name string, data []byte, mode uint32) error {
	return l.Write(name, bytes.NewReader(data), mode, nil)
}

// Write is WriteFile from a reader. The file gets the times of like, if that is not nil.
func (l Layer) Write(name string, content io.Reader, mode uint32, like *unix.Stat_t) error {
	partial := ".partial-" + rand.Text() + ".lock"
	f, err := l.Create(partial, os.O_WRONLY, mode)
	if err != nil {
		return err
	}
	if _, err = io.Copy(f, content); err == nil && like != nil {
		err = SetTimes(f, like.Atim, like.Mtim)
	}
	if err = errors.Join(err, f.Close()); err == nil {
		err = l.Rename(partial, l, name)
	}
	if err != nil {
		_ = l.Unlink(partial) // the first error says more
	}
	return err
}

// Copy copies a regular file, with its times, to a layer of our own.
func (l Layer) Copy(from string, to Layer, name string) error {
	f, err := l.Open(from, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer f.Close()
	var st unix.Stat_t
	if err := unix.Fstat(int(f.Fd()), &st); err != nil {
		return err
	}
	return to.Write(name, f, st.Mode&0o777|0o600, &st)
}

// SetTimes sets the times of an open file.
func SetTimes(f *os.File, accessed, modified unix.Timespec) error {
	return os.NewSyscallError("utimensat",
		unix.UtimesNanoAt(int(f.Fd()), "", []unix.Timespec{accessed, modified}, unix.AT_EMPTY_PATH))
}

// Stamp tells one state of a file from every other.
type Stamp struct {
	Inode   uint64
	Size    int64
	Changed unix.Timespec
}

// StampOf returns a file's stamp.
func StampOf(st unix.Stat_t) Stamp { return Stamp{st.Ino, st.Size, st.Ctim} }
