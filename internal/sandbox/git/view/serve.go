package view

import (
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/repo"
)

const maxTransfer = 128 << 10

// Serve answers for the repositories until stop is closed, and closes the device.
// scratch is a directory of the run's on the file system of the store.
func Serve(device *os.File, c *repo.Context, repositories []repo.Repository, owner fuse.Owner, scratch string,
	stop <-chan struct{},
) error {
	defer device.Close()
	unions := make([]*union, len(repositories))
	for i, r := range repositories {
		t, err := repo.Open(c, r)
		if err != nil {
			return err
		}
		defer t.Close()
		staged, err := c.MakeLayer(filepath.Join(scratch, strconv.Itoa(i)))
		if err != nil {
			return err
		}
		defer staged.Close()
		unions[i] = &union{
			Tree: t, staged: staged, standIns: map[string]repo.Stamp{}, locks: map[string]bool{},
			unpacked: map[string]bool{},
		}
	}
	return c.AsOwner(func() error {
		s := newFileSystem(owner, unions)
		err := serve(device, s, stop)
		for _, f := range s.files {
			f.Close()
		}
		for _, u := range unions {
			err = errors.Join(err, u.close())
		}
		return err
	})
}

// serve answers one request at a time, so that no check races with a write.
func serve(device *os.File, s *fileSystem, stop <-chan struct{}) error {
	server := fuse.NewProtocolServer(s, &fuse.MountOptions{
		MaxWrite: maxTransfer, MaxBackground: 12, DisableXAttrs: true, Logger: log.New(io.Discard, "", 0),
		ExtraCapabilities:    fuse.CAP_ATOMIC_O_TRUNC,
		DisabledCapabilities: fuse.CAP_READDIRPLUS | fuse.CAP_PASSTHROUGH | fuse.CAP_ALLOW_IDMAP | fuse.CAP_AUTO_INVAL_DATA,
	})
	stopped, stopper, err := os.Pipe()
	if err != nil {
		return err
	}
	defer stopped.Close()
	go func() {
		<-stop
		stopper.Close()
	}()
	fd := int(device.Fd())
	if err := unix.SetNonblock(fd, true); err != nil {
		return os.NewSyscallError("fcntl", err)
	}
	waits := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}, {Fd: int32(stopped.Fd()), Events: unix.POLLIN}}
	request, reply := make([]byte, maxTransfer+4096), make([]byte, maxTransfer+4096)
	var pace pacer
	for {
		n, err := unix.Read(fd, request)
		switch {
		case errors.Is(err, unix.EAGAIN) && pace.staysAwake():
			continue
		case errors.Is(err, unix.EAGAIN):
			if _, err := unix.Poll(waits, -1); err == nil && waits[1].Revents != 0 {
				return nil
			}
			continue
		case errors.Is(err, unix.EINTR), errors.Is(err, unix.ENOENT):
			continue
		case errors.Is(err, unix.ENODEV), errors.Is(err, unix.ECONNABORTED):
			return nil // the last mount is gone
		case err != nil:
			return fmt.Errorf("read /dev/fuse: %w", err)
		}
		n, status := server.HandleRequest([][]byte{request[:n]}, [][]byte{reply})
		if !status.Ok() {
			return fmt.Errorf("a request from /dev/fuse could not be read: %v", status)
		}
		if n > 0 {
			_, _ = unix.Write(fd, reply[:n]) // whoever asked may have been killed
		}
		pace.answered()
	}
}

// pacer keeps the server awake for git's next request, which comes sooner than a
// processor wakes up. On a busy machine it does not, and then we try only now and then.
type pacer struct {
	until time.Time
	// misses counts the waits in a row that were in vain, and rest the requests until the next.
	misses, rest int
}

func (p *pacer) answered() {
	const linger = 100 * time.Microsecond
	if !p.until.IsZero() {
		p.misses = 0
	}
	p.until = time.Time{}
	if p.rest > 0 {
		p.rest--
	} else {
		p.until = time.Now().Add(linger)
	}
}

func (p *pacer) staysAwake() bool {
	if p.until.IsZero() {
		return false
	}
	if time.Now().Before(p.until) {
		return true
	}
	p.until, p.misses = time.Time{}, min(p.misses+1, 8)
	p.rest = 1 << p.misses / 4
	return false
}
