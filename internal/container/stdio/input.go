package stdio

import (
	"cmp"
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// input relays standard input to a pipe, and takes from the caller only what the process
// has read. Reading ahead would swallow the lines of a "while read" loop around us.
type input struct {
	to *os.File
	// kind is the type of standard input, as in a mode.
	kind uint32
	// theirs is the process's end, for a file. It tells what is unread once the other is closed.
	theirs *os.File

	mu sync.Mutex
	// offered is how many bytes the pipe was given that standard input still has.
	offered int
	stopped bool
}

// newInput returns a relay, and the end that a process which runs as uid is to read.
func newInput(uid int) (_ *input, theirs *os.File, err error) {
	var st unix.Stat_t
	_ = unix.Fstat(unix.Stdin, &st) // then a read fails too, which ends the pipe
	in := &input{kind: st.Mode & unix.S_IFMT}
	if theirs, in.to, err = Pipe(uid); err == nil && in.kind == unix.S_IFREG {
		in.theirs = duplicate(theirs)
	}
	return in, theirs, err
}

// relay runs until either side ends.
func (in *input) relay() {
	defer in.to.Close()
	switch in.kind {
	case unix.S_IFREG:
		in.relayFile()
	case unix.S_IFIFO, unix.S_IFSOCK:
		in.relayStream()
		in.stop()
	default: // a terminal or a device cannot be read twice
		_, _ = io.Copy(in.to, patientStdin{}) // a process need not read its input
	}
}

// relayFile reads ahead, and leaves it to stop to move the file's offset.
func (in *input) relayFile() {
	buf, pipe := make([]byte, 64<<10), in.nonblockingPipe()
	for await(pipe, unix.POLLOUT, -1) == unix.POLLOUT && in.offer(pipe, buf) {
	}
}

// relayStream offers a page at a time, since only a pipe of that size tells when it is empty.
func (in *input) relayStream() {
	page, pipe := make([]byte, os.Getpagesize()), in.nonblockingPipe()
	_, _ = unix.FcntlInt(uintptr(pipe), unix.F_SETPIPE_SZ, len(page)) // an empty one can shrink
	for {
		await(unix.Stdin, unix.POLLIN, -1)
		if !in.offer(pipe, page) || await(pipe, unix.POLLOUT, -1) != unix.POLLOUT {
			return
		}
		in.mu.Lock()
		in.take(page[:in.offered])
		in.mu.Unlock()
	}
}

// nonblockingPipe returns our end. The process can fill the pipe, and stop must not wait for a write.
func (in *input) nonblockingPipe() int {
	pipe := int(in.to.Fd())
	_ = unix.SetNonblock(pipe, true) // it is open
	return pipe
}

// offer copies some of standard input to the pipe, and leaves it there too. It reports whether there may be more.
func (in *input) offer(pipe int, buf []byte) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.stopped {
		return false
	}
	n, err := in.peek(pipe, buf)
	in.offered += max(n, 0)
	return n > 0 || errors.Is(err, unix.EAGAIN)
}

func (in *input) peek(pipe int, buf []byte) (n int, err error) {
	switch in.kind {
	case unix.S_IFIFO:
		copied, err := unix.Tee(unix.Stdin, pipe, len(buf), unix.SPLICE_F_NONBLOCK)
		return int(copied), err
	case unix.S_IFSOCK:
		n, _, err = unix.Recvfrom(unix.Stdin, buf, unix.MSG_PEEK|unix.MSG_DONTWAIT)
	default:
		var at int64
		if at, err = unix.Seek(unix.Stdin, 0, io.SeekCurrent); err == nil {
			n, err = unix.Pread(unix.Stdin, buf, at+int64(in.offered))
		}
	}
	if err != nil {
		return 0, err
	}
	return unix.Write(pipe, buf[:n])
}

// take ends an offer from a stream, and removes as many bytes from that as fill buf. It needs the lock.
func (in *input) take(buf []byte) {
	if len(buf) > 0 && await(unix.Stdin, unix.POLLIN, 0)&unix.POLLIN != 0 {
		_, _ = os.Stdin.Read(buf) // they are there, unless another reader took them
	}
	in.offered = 0
}

// stop leaves to the caller what the process has not read.
func (in *input) stop() {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.stopped {
		return
	}
	in.stopped = true
	defer in.theirs.Close()
	if in.offered == 0 {
		return
	}
	unread, _ := unix.IoctlGetInt(int(cmp.Or(in.theirs, in.to).Fd()), unix.TIOCINQ) // it is a pipe
	if read := max(in.offered-unread, 0); in.kind == unix.S_IFREG {
		_, _ = os.Stdin.Seek(int64(read), io.SeekCurrent) // it has just been read
	} else {
		in.take(make([]byte, read))
	}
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
