package stdio

import (
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// exactInput is how much of standard input is handed over a page at a time. A
// process that has read this much is taken to want it all, and gets it in bulk.
const exactInput = 1 << 20

// input relays standard input to a pipe, and takes from the caller only what the process
// has read. Reading ahead would swallow the lines of a "while read" loop around us.
type input struct {
	to *os.File

	mu sync.Mutex
	// offered is how many bytes the pipe was given that standard input still has.
	offered int
	stopped bool
}

// relay runs until either side ends.
func (in *input) relay() {
	defer in.to.Close()
	goesOn := in.relayExactly()
	in.stop()
	if goesOn {
		_, _ = io.Copy(in.to, patientStdin{}) // a process need not read its input
	}
}

// relayExactly reports whether there may be more to relay.
func (in *input) relayExactly() (goesOn bool) {
	// A pipe of one page has room again only once it is empty.
	page, pipe := make([]byte, os.Getpagesize()), in.to.Fd()
	size, _ := unix.FcntlInt(pipe, unix.F_GETPIPE_SZ, 0)     // it is a pipe
	_, _ = unix.FcntlInt(pipe, unix.F_SETPIPE_SZ, len(page)) // an empty one can shrink
	defer unix.FcntlInt(pipe, unix.F_SETPIPE_SZ, size)       //nolint:errcheck // it would only be slower
	_ = unix.SetNonblock(int(pipe), true)                    // the process can fill the pipe, and stop must not wait
	defer unix.SetNonblock(int(pipe), false)                 //nolint:errcheck // it has just worked
	for total := 0; total < exactInput; {
		awaitInput()
		n, err := in.offer(int(pipe), page)
		switch {
		case errors.Is(err, errors.ErrUnsupported):
			return true
		case n == 0 && !errors.Is(err, unix.EAGAIN), await(int(pipe), unix.POLLOUT, -1) != unix.POLLOUT:
			return false
		}
		in.mu.Lock()
		in.take(in.offered)
		in.mu.Unlock()
		total += n
	}
	return true
}

// offer copies some of standard input to the pipe, and leaves it there too.
func (in *input) offer(pipe int, buf []byte) (n int, err error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	var st unix.Stat_t
	if err := unix.Fstat(unix.Stdin, &st); err != nil || in.stopped {
		return 0, err
	}
	switch st.Mode & unix.S_IFMT {
	case unix.S_IFIFO:
		copied, err := unix.Tee(unix.Stdin, pipe, len(buf), unix.SPLICE_F_NONBLOCK)
		in.offered = max(int(copied), 0)
		return in.offered, err
	case unix.S_IFSOCK:
		n, _, err = unix.Recvfrom(unix.Stdin, buf, unix.MSG_PEEK|unix.MSG_DONTWAIT)
	case unix.S_IFREG:
		var at int64
		if at, err = unix.Seek(unix.Stdin, 0, io.SeekCurrent); err == nil {
			n, err = unix.Pread(unix.Stdin, buf, at)
		}
	default: // a terminal or a device cannot be read twice
		err = errors.ErrUnsupported
	}
	if err == nil {
		n, err = unix.Write(pipe, buf[:n])
	}
	in.offered = max(n, 0)
	return in.offered, err
}

// take ends an offer, and removes the n bytes that were read from standard input. It needs the lock.
func (in *input) take(n int) {
	if n > 0 && await(unix.Stdin, unix.POLLIN, 0)&unix.POLLIN != 0 {
		_, _ = os.Stdin.Read(make([]byte, n)) // they are there, unless another reader took them
	}
	in.offered = 0
}

// stop leaves to the caller what the process has not read.
func (in *input) stop() {
	in.mu.Lock()
	defer in.mu.Unlock()
	if !in.stopped {
		unread, _ := unix.IoctlGetInt(int(in.to.Fd()), unix.TIOCINQ) // it is a pipe
		in.take(in.offered - unread)
	}
	in.stopped = true
}

// await returns the events that a descriptor has within a timeout in milliseconds; -1 is none.
func await(fd int, events int16, timeout int) int16 {
	fds := []unix.PollFd{{Fd: int32(fd), Events: events}}
	poll(fds, timeout)
	return fds[0].Revents
}

func poll(fds []unix.PollFd, timeout int) {
	for {
		if _, err := unix.Poll(fds, timeout); !errors.Is(err, unix.EINTR) {
			return
		}
	}
}

// awaitInput waits until standard input can be read. A terminal cannot from the
// background: that would stop the job for input that its command may never want.
func awaitInput() {
	for await(unix.Stdin, unix.POLLIN, -1); inBackground(); await(unix.Stdin, unix.POLLIN, -1) {
		time.Sleep(100 * time.Millisecond)
	}
}

type patientStdin struct{}

func (patientStdin) Read(p []byte) (int, error) {
	awaitInput()
	return os.Stdin.Read(p)
}
