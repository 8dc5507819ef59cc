package repo

import (
	"errors"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitdir"
)

// temp is where a file waits on its way into the git directory. Each run has one
// name, so that whoever cleans up after it knows what to remove.
func (t *Tree) temp() string { return "tmp_aisb_" + t.Run }

// mark is the content of each lock that this run holds.
func (t *Tree) mark() string { return "held by the sandbox " + t.Run + "\n" }

func (t *Tree) createOnHost(name string, flags int, mode uint32) (*os.File, error) {
	f, err := t.Host.Create(name, flags, mode)
	if err != nil || mode&0o020 == 0 {
		return f, err
	}
	if err := f.Chmod(fs.FileMode(mode)); err != nil { // a group shares the repository, whatever our umask
		return nil, errors.Join(err, f.Close(), t.Host.Unlink(name))
	}
	return f, nil
}

// stage calls write with the temporary file, and then place, which must move it away.
func (t *Tree) stage(mode uint32, write func(*os.File) error, place func() error) error {
	f, err := t.createOnHost(t.temp(), os.O_RDWR, mode)
	if err != nil {
		return err
	}
	if err = errors.Join(write(f), f.Close()); err == nil {
		err = place()
	}
	if err != nil {
		_ = t.Host.Unlink(t.temp()) // the first error says more
	}
	return err
}

// Lock takes one of git's locks. The file appears with its mark in it, so no kill
// can leave a lock that is not known to be ours.
func (t *Tree) Lock(name string) error {
	return t.stage(t.mode, func(f *os.File) error {
		_, err := f.WriteString(t.mark())
		return err
	}, func() error { return t.Host.renameNew(t.temp(), name) })
}

// Holds reports whether a lock is this run's. The user may have removed it.
func (t *Tree) Holds(name string) bool {
	if st, err := t.Host.Stat(name); err != nil || st.Size != int64(len(t.mark())) {
		return false
	}
	text, err := t.Host.ReadFile(name)
	return err == nil && string(text) == t.mark()
}

// Unlock releases a lock, if it is this run's.
func (t *Tree) Unlock(name string) error {
	if !t.Holds(name) {
		return nil
	}
	return t.Host.Unlink(name)
}

// Locked calls f while this run has the lock of a file.
func (t *Tree) Locked(p Place, f func() error) error {
	lock := p.Path + gitdir.LockSuffix
	if t.Holds(lock) {
		return f()
	}
	if err := t.Lock(lock); errors.Is(err, unix.EEXIST) {
		return &os.PathError{Op: "lock", Path: t.Abs(p.Path), Err: unix.EBUSY}
	} else if err != nil {
		return err
	}
	return errors.Join(f(), t.Unlock(lock))
}

// Recover removes what a process of this run had in the git directory when it was killed.
func (t *Tree) Recover() error {
	return t.Host.Walk("", func(name string, kind fs.FileMode) error {
		switch {
		case name == t.temp() || strings.HasPrefix(name, t.temp()+"."):
			if err := t.Host.RemoveAll(name); err != nil {
				return err
			}
			return fs.SkipDir
		case kind.IsDir():
			if p := t.Locate(name); p.DirClass == gitdir.Private || p.Name == "objects" || p.Name == "lfs" {
				return fs.SkipDir
			}
		case strings.HasSuffix(name, gitdir.LockSuffix):
			return t.Unlock(name)
		}
		return nil
	})
}
