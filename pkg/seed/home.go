package seed

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

// maxFile bounds every file that is read, from the host or from a home.
const maxFile = 4 << 20

// home is a directory that an adversary may be changing as we work. No link in
// it is followed, and no file is written in place. os.Root would not do: it
// follows the links that stay inside.
type home struct {
	Place
	root  *os.File
	notes []string
	// readOnly makes every change fail.
	readOnly bool
	seal     Seal
	// aside is the directory for what the seal takes, once it has taken something.
	aside string
}

// obstacle is the error for a file that is unusable, such as a FIFO in place of a
// document. Seeding renames it out of the way.
type obstacle string

func (o obstacle) Error() string { return string(o) }

const errIsLink obstacle = "is a link"

func isObstacle(err error) bool {
	_, ok := errors.AsType[obstacle](err)
	return ok
}

func (h *home) note(format string, args ...any) {
	h.notes = append(h.notes, fmt.Sprintf(format, args...))
}

// containerPath returns a name as the container knows it.
func (h *home) containerPath(name string) string { return path.Join(h.Home, name) }

func (h *home) open(name string, flags int, mode uint32) (*os.File, error) {
	if flags&unix.O_PATH == 0 {
		flags |= unix.O_NONBLOCK | unix.O_NOCTTY
	}
	fd, err := unix.Openat2(int(h.root.Fd()), name, &unix.OpenHow{
		Flags: uint64(flags | unix.O_CLOEXEC | unix.O_NOFOLLOW), Mode: uint64(mode),
		Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS,
	})
	if errors.Is(err, unix.ELOOP) || errors.Is(err, unix.ENOTDIR) {
		err = unix.ENOENT // for us, nothing lies behind a link
	}
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	return os.NewFile(uintptr(fd), name), nil
}

func (h *home) lstat(name string) (fs.FileInfo, error) {
	f, err := h.open(name, unix.O_PATH, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return f.Stat()
}

func (h *home) has(name string) bool {
	_, err := h.lstat(name)
	return err == nil
}

// nearest returns name, or else the closest of its parents that can be seen.
func (h *home) nearest(name string) string {
	for name != "." && !h.has(name) {
		name = path.Dir(name)
	}
	return name
}

// read returns a file's content, or an obstacle.
func (h *home) read(name string) ([]byte, error) {
	info, err := h.lstat(name)
	if err != nil {
		return nil, err
	}
	if err := checkFile(info); err != nil {
		return nil, err
	}
	f, err := h.open(name, unix.O_RDONLY, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return readFile(f)
}

// readFile checks the open file: the name may lead to another file by now.
func readFile(f *os.File) ([]byte, error) {
	info, err := f.Stat()
	if err == nil {
		err = checkFile(info)
	}
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(f, maxFile))
}

func checkFile(info fs.FileInfo) error {
	switch {
	case !info.Mode().IsRegular():
		return kindOf(info)
	case info.Size() > maxFile:
		return obstacle(fmt.Sprintf("is larger than %d MiB", maxFile>>20))
	}
	return nil
}

func kindOf(info fs.FileInfo) obstacle {
	return cmp.Or(map[fs.FileMode]obstacle{
		0: "is a file", fs.ModeDir: "is a directory", fs.ModeSymlink: errIsLink, fs.ModeNamedPipe: "is a FIFO",
	}[info.Mode().Type()], "is a special file")
}

// inParent calls change with the directory that holds name.
func (h *home) inParent(name string, change func(dir int, base string) error) error {
	if h.readOnly {
		return unix.EROFS
	}
	dir, err := h.open(path.Dir(name), unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := change(int(dir.Fd()), path.Base(name)); err != nil {
		return &fs.PathError{Op: "change " + path.Base(name) + " in", Path: dir.Name(), Err: err}
	}
	return nil
}

func (h *home) mkdir(name string, mode uint32) error {
	return h.inParent(name, func(dir int, base string) error { return unix.Mkdirat(dir, base, mode) })
}

// mkdirAll makes a directory, whatever is in the way.
func (h *home) mkdirAll(name string) error {
	info, err := h.lstat(name)
	switch {
	case err == nil && info.IsDir():
		return nil
	case err == nil:
		err = h.setAside(name, kindOf(info))
	case errors.Is(err, fs.ErrNotExist) && name != ".":
		err = h.mkdirAll(path.Dir(name))
	}
	if err != nil {
		return err
	}
	return ignore(h.mkdir(name, 0o700), fs.ErrExist)
}

func (h *home) rename(from, to string) error {
	return h.inParent(to, func(toDir int, toBase string) error {
		dir, err := h.open(path.Dir(from), unix.O_PATH|unix.O_DIRECTORY, 0)
		if err != nil {
			return err
		}
		defer dir.Close()
		return unix.Renameat(int(dir.Fd()), path.Base(from), toDir, toBase)
	})
}

// setAside moves something out of the way, and loses nothing of it.
func (h *home) setAside(name string, why error) error {
	aside := name + ".aside-" + strings.ToLower(rand.Text()[:6])
	if err := h.rename(name, aside); err != nil {
		return ignore(err, fs.ErrNotExist)
	}
	h.note("%s %v: it was set aside as %s", h.containerPath(name), why, path.Base(aside))
	return nil
}

// remove frees a name. A directory with something in it is set aside.
func (h *home) remove(name string) error {
	err := h.inParent(name, func(dir int, base string) error {
		if err := unix.Unlinkat(dir, base, 0); !errors.Is(err, unix.EISDIR) {
			return err
		}
		return unix.Unlinkat(dir, base, unix.AT_REMOVEDIR)
	})
	if errors.Is(err, unix.ENOTEMPTY) {
		return h.setAside(name, obstacle("is a directory"))
	}
	return ignore(err, fs.ErrNotExist)
}

// link makes name a link, whatever is in the way.
func (h *home) link(name, target string) error {
	if f, err := h.open(name, unix.O_PATH, 0); err == nil {
		defer f.Close()
		current := make([]byte, unix.PathMax)
		if n, err := unix.Readlinkat(int(f.Fd()), "", current); err == nil && string(current[:n]) == target {
			return nil
		}
	}
	if err := h.mkdirAll(path.Dir(name)); err != nil {
		return err
	}
	if err := h.remove(name); err != nil {
		return err
	}
	return h.inParent(name, func(dir int, base string) error { return unix.Symlinkat(target, dir, base) })
}

// create writes a new file under a name of our own.
func (h *home) create(name string, data []byte, mode uint32) error {
	if err := h.remove(name); err != nil {
		return err
	}
	f, err := h.open(name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	return errors.Join(err, f.Close())
}

func ignore(err, harmless error) error {
	if errors.Is(err, harmless) {
		return nil
	}
	return err
}
