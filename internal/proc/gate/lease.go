package gate

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

const (
	// leaseName is in a container's directory.
	leaseName = "net"
	// sharedName is in the state directory, and holds the leases of namespaces that containers may share.
	sharedName = ".net"
)

// A network namespace's users are counted by locks on one file, which the
// kernel releases however a process ends.
const (
	// Each container holds a read lock on this byte. The gate waits for a write
	// lock on it, and so exits with its last container.
	byteMembers = iota
	// The gate holds a write lock on this byte while it lives.
	byteGate
	// The monitor that can restart the gate holds a write lock on this byte.
	byteKeeper
	// Whoever holds a read lock on this byte will not wait for the container's last bytes to be delivered.
	byteHurry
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

// awaitUnlocked returns a channel that closes when each of some bytes has been free, in turn.
// A lease that cannot be opened counts as free.
func awaitUnlocked(path string, offsets ...int64) <-chan struct{} {
	free := make(chan struct{})
	go func() {
		defer close(free)
		for _, offset := range offsets {
			if f, err := openLocked(path, offset, unix.F_RDLCK); err == nil {
				f.Close()
			}
		}
	}()
	return free
}

// leasePath returns the file in dir that stands for the namespace at netns.
func leasePath(dir, netns string) (string, error) {
	var st unix.Stat_t
	if err := unix.Stat(netns, &st); err != nil {
		return "", &os.PathError{Op: "stat", Path: netns, Err: err}
	}
	return filepath.Join(dir, "net-"+strconv.FormatUint(st.Ino, 10)), nil
}

// LeaseOf returns the lease of the container in a directory. That of a shared
// namespace lies outside it, behind a link.
func LeaseOf(stateDir string) string {
	own := filepath.Join(stateDir, leaseName)
	if shared, err := os.Readlink(own); err == nil {
		return shared
	}
	return own
}

// lockShared orders the changes to the shared leases of a state directory. The file's name is their directory.
func lockShared(root string) (*os.File, error) {
	dir := filepath.Join(root, sharedName)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	return files.Lock(dir, unix.LOCK_EX)
}

// Hurry keeps the gate of the container in a directory from delivering what that has sent, until the file is closed.
func Hurry(stateDir string) *os.File {
	lease, _ := openLocked(LeaseOf(stateDir), byteHurry, unix.F_RDLCK) // then it has no gate, or that takes longer
	return lease
}
