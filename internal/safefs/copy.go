package safefs

import (
	"archive/tar"
	"bufio"
	"errors"
	"io"
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// Copy copies from to name in the tree to, where owner owns it. A directory is
// merged into one that is there. It returns what it left out.
func Copy(from Source, to *os.Root, name string, owner spec.User) ([]Omission, error) {
	r, w := io.Pipe()
	buffered := bufio.NewWriterSize(w, 256<<10)
	p := packer{Source: from, out: tar.NewWriter(buffered), name: name}
	packed := make(chan error)
	go func() {
		err := p.pack()
		if err == nil {
			err = p.out.Close()
		}
		if err == nil {
			err = buffered.Flush()
		}
		w.CloseWithError(err)
		packed <- err
	}()
	err := As(owner, func() error { return Unpack(r, to, nil, nil) })
	r.Close()
	if packErr := <-packed; packErr != nil && !errors.Is(packErr, io.ErrClosedPipe) {
		err = packErr
	}
	return p.omitted, err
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
