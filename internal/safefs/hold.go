package safefs

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Staged is the name of a file on its way into or out of a user's directory. There is
// one such name, so that whoever comes after a kill knows what to remove. Writers must take turns.
const Staged = ".aisb-staged"

// ErrChanged says that another program has changed a file, or is writing it.
var ErrChanged = errors.New("another program is changing it")

// Held is a name in a directory, with the means to replace what it has now and nothing newer.
//
// The kernel grants a read lease only while nobody has the file open for writing, and
// holds up whoever opens it so later. A file that is swapped out with its lease intact
// has therefore lost no write.
type Held struct {
	// Info is nil if the name has nothing.
	Info fs.FileInfo

	root      *os.Root
	name      string
	dir, file *os.File
	leased    bool
}

// Hold looks at a name in dir. Close must follow.
func Hold(dir *os.Root, name string) (_ *Held, err error) {
	h := &Held{root: dir, name: name}
	if h.dir, err = dir.OpenFile(".", unix.O_PATH, 0); err != nil {
		return nil, err
	}
	h.Info, err = dir.Lstat(name)
	if errors.Is(err, fs.ErrNotExist) {
		return h, nil
	}
	if err == nil && h.Info.Mode().IsRegular() {
		err = h.lease()
	}
	if err != nil {
		h.Close()
		return nil, err
	}
	return h, nil
}

func (h *Held) lease() error {
	fd, err := unix.Openat(int(h.dir.Fd()), h.name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if IsAbsent(err) {
		return ErrChanged
	} else if err != nil {
		return &os.PathError{Op: "open", Path: h.name, Err: err}
	}
	h.file = os.NewFile(uintptr(fd), h.name)
	for pause := time.Millisecond; ; pause *= 2 { // most writers are done in a moment
		if _, err = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK); !errors.Is(err, unix.EAGAIN) {
			break
		}
		if pause > 100*time.Millisecond {
			return ErrChanged
		}
		time.Sleep(pause)
	}
	// There is none on another user's file, or on some file systems. Then its size and time must do.
	h.leased = err == nil
	if h.Info, err = h.file.Stat(); err == nil && !h.Info.Mode().IsRegular() {
		return ErrChanged
	}
	return err
}

// File returns the regular file that is held, or nil.
func (h *Held) File() *os.File { return h.file }

// Content returns a file's content, or a link's target.
func (h *Held) Content() (io.Reader, error) {
	if h.file != nil {
		return io.NewSectionReader(h.file, 0, h.Info.Size()), nil
	}
	target, err := h.root.Readlink(h.name)
	return strings.NewReader(target), err
}

// Close lets waiting writers go on.
func (h *Held) Close() {
	h.file.Close()
	h.dir.Close()
}

// Replace moves [Staged] to the name, or returns [ErrChanged]. A directory gives way only if it is empty.
func (h *Held) Replace() error {
	err := h.replace()
	if removeErr := h.root.Remove(Staged); err == nil && !errors.Is(removeErr, fs.ErrNotExist) {
		return removeErr
	}
	return err
}

func (h *Held) replace() error {
	if h.Info != nil && h.Info.IsDir() {
		if err := h.Remove(); err != nil {
			return err
		}
	}
	if h.Info == nil || h.Info.IsDir() {
		return h.move(Staged, h.name)
	}
	ours, err := h.root.Lstat(Staged)
	if err != nil {
		return err
	}
	if !h.isIntactAt(h.name) {
		return ErrChanged
	}
	switch err := h.rename(Staged, h.name, unix.RENAME_EXCHANGE); {
	case errors.Is(err, unix.EINVAL): // as on NFS, where the check above is the last
		if ours.IsDir() {
			_ = h.root.Remove(h.name) // or else the rename fails
		}
		return h.rename(Staged, h.name, 0)
	case errors.Is(err, unix.ENOENT):
		return ErrChanged
	case err != nil || h.isIntactAt(Staged):
		return err
	}
	return h.swapBack(ours)
}

// swapBack undoes an exchange that met a write. Both files stay if ours has been written too.
func (h *Held) swapBack(ours fs.FileInfo) error {
	if h.rename(Staged, h.name, unix.RENAME_EXCHANGE) == nil {
		if now, err := h.root.Lstat(Staged); err == nil && isUnwritten(ours, now) {
			return ErrChanged
		}
	}
	return h.setAside()
}

// Remove removes what is held, or returns [ErrChanged]. So it does for a directory that is not empty.
func (h *Held) Remove() error {
	if h.Info.IsDir() {
		err := unix.Unlinkat(int(h.dir.Fd()), h.name, unix.AT_REMOVEDIR)
		if errors.Is(err, unix.ENOTEMPTY) || errors.Is(err, unix.ENOTDIR) {
			return ErrChanged
		}
		return os.NewSyscallError("rmdir", err)
	}
	if !h.isIntactAt(h.name) {
		return ErrChanged
	}
	if err := h.rename(h.name, Staged, 0); errors.Is(err, unix.ENOENT) {
		return nil
	} else if err != nil {
		return err
	}
	if h.isIntactAt(Staged) {
		return h.root.Remove(Staged)
	}
	if h.move(Staged, h.name) != nil {
		return h.setAside()
	}
	return ErrChanged
}

func (h *Held) setAside() error {
	aside := AsideName(h.name[:min(len(h.name), 200)])
	if err := h.rename(Staged, aside, 0); err != nil {
		return err
	}
	return fmt.Errorf("%w, and one version is now %s", ErrChanged, aside)
}

func (h *Held) isIntactAt(name string) bool {
	now, err := h.root.Lstat(name)
	if err != nil || !isUnwritten(h.Info, now) {
		return false
	}
	if !h.leased {
		return true
	}
	lease, err := unix.FcntlInt(h.file.Fd(), unix.F_GETLEASE, 0)
	return err == nil && lease == unix.F_RDLCK
}

// isUnwritten cannot go by the change time, which a rename sets.
func isUnwritten(before, now fs.FileInfo) bool {
	return os.SameFile(before, now) && before.Mode() == now.Mode() && before.Size() == now.Size() &&
		before.ModTime().Equal(now.ModTime())
}

// move renames a file to a name that has none.
func (h *Held) move(from, to string) error {
	err := h.rename(from, to, unix.RENAME_NOREPLACE)
	if errors.Is(err, unix.EINVAL) { // as on NFS
		if _, err := h.root.Lstat(to); err == nil {
			return ErrChanged
		}
		return h.rename(from, to, 0)
	}
	if errors.Is(err, unix.EEXIST) {
		return ErrChanged
	}
	return err
}

func (h *Held) rename(from, to string, flags uint) error {
	return os.NewSyscallError("rename", unix.Renameat2(int(h.dir.Fd()), from, int(h.dir.Fd()), to, flags))
}
