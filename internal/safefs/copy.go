package safefs

import (
	"errors"
	"io"
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// Copy copies from to name in the tree to, where owner owns it. A directory is
// merged into one that is there. It returns what it left out.
//
// The copy has the caller's rights, so that it can be made in a directory of another user's.
func Copy(from Source, to *os.Root, name string, owner spec.User) (omitted []Omission, err error) {
	target := Target{Root: to, Name: func(bool) (string, error) { return name, nil }}
	pack := func(w io.Writer) error { return Pack(w, from) }
	err = Stream(pack, func(r io.Reader) error {
		return As(owner, func() (err error) {
			if int(owner.UID) != os.Geteuid() {
				if err := raiseCapabilities(); err != nil {
					return err
				}
			}
			omitted, err = Unpack(r, target)
			return err
		})
	})
	return omitted, err
}

// Stream connects the two sides of a copy, and returns the error of the one that failed first.
func Stream(pack func(io.Writer) error, unpack func(io.Reader) error) error {
	r, w := io.Pipe()
	packed := make(chan error, 1)
	go func() {
		err := pack(w)
		packed <- err
		w.CloseWithError(err)
	}()
	err := unpack(r)
	if err != nil && len(packed) == 0 {
		r.Close()
		if packErr := <-packed; !errors.Is(packErr, io.ErrClosedPipe) {
			err = errors.Join(err, packErr)
		}
		return err
	}
	_, _ = io.Copy(io.Discard, r) // the stream's padding, or the error that follows
	if packErr := <-packed; packErr != nil && !errors.Is(packErr, io.ErrClosedPipe) {
		return packErr
	}
	return err
}

// raiseCapabilities gives the calling thread back those that root loses with its file system uid.
func raiseCapabilities() error {
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return os.NewSyscallError("capget", err)
	}
	sets[0].Effective = sets[0].Permitted
	return os.NewSyscallError("capset", unix.Capset(&header, &sets[0]))
}

// As calls f on a thread that uses files as user. Only root can be another.
func As(user spec.User, f func() error) error {
	if int(user.UID) == os.Geteuid() {
		return f()
	}
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // and never unlocked: the thread ends with its new identity
		// Neither call reports failure, but a second one tells what the first did.
		_, _ = unix.SetfsgidRetGid(int(user.GID))
		_, _ = unix.SetfsuidRetUid(int(user.UID))
		if now, _ := unix.SetfsuidRetUid(-1); now != int(user.UID) {
			done <- os.NewSyscallError("setfsuid", unix.EPERM)
			return
		}
		done <- f()
	}()
	return <-done
}
