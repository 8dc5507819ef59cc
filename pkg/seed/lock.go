package seed

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// staleAfter is when pi takes a lock to be abandoned.
	staleAfter  = 10 * time.Second
	lockTimeout = staleAfter + 2*time.Second
	// ourLockMode tells our lock directories from pi's, which are writable.
	ourLockMode = 0o500
)

// retryLock repeats try for as long as an honest holder could keep a lock.
func (h *home) retryLock(name string, try func() (done bool, err error)) error {
	for deadline := time.Now().Add(lockTimeout); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		if done, err := try(); done || err != nil {
			return err
		}
	}
	return fmt.Errorf("%s stays locked\nhint: end the other container that uses this home", h.containerPath(name))
}

// lockOutSeeders keeps other seeders out of dir until the file is closed.
func (h *home) lockOutSeeders(dir string) (*os.File, error) {
	f, err := h.open(dir, unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	err = h.retryLock(dir, func() (bool, error) {
		err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		return err == nil, ignore(err, unix.EWOULDBLOCK)
	})
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// lock takes pi's lock, a directory. Other seeders must be excluded already, so
// a lock with our mode is one that a killed seeder left.
func (h *home) lock(name string) error {
	return h.retryLock(name, func() (bool, error) {
		if err := h.mkdir(name, ourLockMode); !errors.Is(err, fs.ErrExist) {
			return true, err
		}
		info, err := h.lstat(name)
		if err != nil {
			return false, ignore(err, fs.ErrNotExist)
		}
		if info.Mode().Type() != fs.ModeDir || info.Mode().Perm() == ourLockMode ||
			time.Since(info.ModTime()).Abs() > staleAfter {
			return false, h.remove(name)
		}
		return false, nil
	})
}
