package gate

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// A network namespace's users are counted by locks on one file, which the
// kernel releases however a process ends.
const (
	// Each container holds a read lock on this byte. The gate waits for a write
	// lock on it, and so exits with its last container.
	byteMembers = iota
	// The gate holds a write lock on this byte while it lives.
	byteGate
)

func lockByte(f *os.File, offset int64, kind int16) error {
	for {
		err := unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLKW, &unix.Flock_t{Type: kind, Start: offset, Len: 1})
		if !errors.Is(err, unix.EINTR) {
			return os.NewSyscallError("lock "+f.Name(), err)
		}
	}
}

// heldByOthers reports whether another open file holds a lock of a kind on a byte.
func heldByOthers(f *os.File, offset int64, kind int16) (bool, error) {
	lock := unix.Flock_t{Type: unix.F_WRLCK, Start: offset, Len: 1}
	if err := unix.FcntlFlock(f.Fd(), unix.F_OFD_GETLK, &lock); err != nil {
		return false, os.NewSyscallError("test the lock on "+f.Name(), err)
	}
	return lock.Type == kind, nil
}

// openLocked opens a lease file with a lock on one byte.
func openLocked(path string, offset int64, kind int16) (*os.File, error) {
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	if err := lockByte(f, offset, kind); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}
