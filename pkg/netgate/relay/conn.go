// Package relay carries bytes between two TCP connections so that each peer
// sees what it would on a direct one: data, half-close and resets, and no
// timeout. An idle relay holds its two sockets, and no pipe or buffer.
package relay

import (
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// grace is how long the last bytes from a dead peer wait for the other to take them.
const grace = 5 * time.Second

// errWrite marks a failure of the destination, as opposed to the source.
var errWrite = errors.New("write")

type buffer [32 << 10]byte

var buffers = sync.Pool{New: func() any { return new(buffer) }}

// Conn is one end of a relay. One goroutine may read it while another writes.
type Conn struct {
	tcp *net.TCPConn
	raw syscall.RawConn

	bytesRead, bytesWritten atomic.Int64
	// isDone says that a relay will read no more of it.
	isDone atomic.Bool

	// The kernel reports a reset once, to whichever call comes first. If that
	// is a write, the reader sees a clean end of file, and must ask here.
	mu       sync.Mutex
	wasReset bool
}

// NewConn takes over c.
func NewConn(c *net.TCPConn) *Conn {
	raw, _ := c.SyscallConn() // fails only for a nil connection
	return &Conn{tcp: c, raw: raw}
}

// SetReadDeadline bounds the wait of Receive and CopyTo.
func (c *Conn) SetReadDeadline(t time.Time) error { return c.tcp.SetReadDeadline(t) }

// CloseWrite tells the peer that no more bytes will come.
func (c *Conn) CloseWrite() error { return c.tcp.CloseWrite() }

// Close ends the connection in good order.
func (c *Conn) Close() error { return c.tcp.Close() }

// Reset aborts the connection, once the bytes already written have left:
// a reset discards those that have not.
func (c *Conn) Reset() {
	pause := time.Millisecond
	for waited := time.Duration(0); waited < grace && c.hasUnsent(); {
		time.Sleep(pause)
		waited += pause
		pause = min(2*pause, grace/50)
	}
	c.Abort()
}

// Abort resets the connection at once, and ends the calls that wait on it.
func (c *Conn) Abort() {
	_ = c.tcp.SetLinger(0)
	_ = c.tcp.Close()
}

// Bytes returns how many bytes have come from the peer, and gone to it.
func (c *Conn) Bytes() (read, written int64) { return c.bytesRead.Load(), c.bytesWritten.Load() }

// HasHungUp reports whether the peer has finished sending, though its bytes may be unread.
func (c *Conn) HasHungUp() (hungUp bool) {
	_ = c.raw.Control(func(fd uintptr) { // if this fails, so does the next read
		n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLRDHUP}}, 0)
		hungUp = n > 0
	})
	return hungUp
}

// IsDone reports whether [Join] has passed on all that the peer sent, or has given up.
func (c *Conn) IsDone() bool { return c.isDone.Load() }

// HasBacklog reports whether some of what the peer has sent still waits to go to dst.
func (c *Conn) HasBacklog(dst *Conn) (unread bool) {
	_ = c.raw.Control(func(fd uintptr) { // a closed one has nothing
		n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		unread = n > 0
	})
	return !c.IsDone() && (unread || dst.hasUnsent())
}

func (c *Conn) hasUnsent() bool { return c.unsent() > 0 }

func (c *Conn) unsent() (count int64) {
	_ = c.raw.Control(func(fd uintptr) {
		if n, err := unix.IoctlGetUint32(int(fd), unix.SIOCOUTQNSD); err == nil && n > 0 {
			if _, err := unix.Getpeername(int(fd)); err == nil { // the count outlives the peer
				count = int64(n)
			}
		}
	})
	return count
}

// Sent returns how many bytes have really left for the peer.
func (c *Conn) Sent() int64 { return c.bytesWritten.Load() - c.unsent() }

// Receive waits for bytes and passes them to use, which must not keep them.
// It returns io.EOF once the peer has finished sending.
func (c *Conn) Receive(use func([]byte) error) error {
	var buf *buffer
	n, err := c.read(func(fd int) (n int, err error) {
		buf, n, err = readBuffer(fd, All)
		return n, err
	})
	if err != nil {
		return err
	}
	defer buffers.Put(buf)
	return use(buf[:n])
}

// readBuffer borrows a buffer only if there are bytes to put in it.
func readBuffer(fd int, limit int64) (*buffer, int, error) {
	buf := buffers.Get().(*buffer)
	n, err := unix.Read(fd, buf[:min(limit, int64(len(buf)))])
	if n <= 0 {
		buffers.Put(buf)
		return nil, 0, err
	}
	return buf, n, nil
}

// Send writes all of p.
func (c *Conn) Send(p []byte) error {
	return c.write(len(p), func(fd, left int) (int, error) { return unix.Write(fd, p[len(p)-left:]) })
}

// read calls try whenever the socket may be readable, until it yields bytes or fails.
func (c *Conn) read(try func(fd int) (int, error)) (n int, err error) {
	waitErr := c.raw.Read(func(fd uintptr) bool {
		for n, err = try(int(fd)); errors.Is(err, unix.EINTR); {
			n, err = try(int(fd))
		}
		return !errors.Is(err, unix.EAGAIN)
	})
	switch {
	case waitErr != nil:
		return 0, waitErr
	case err != nil || n > 0:
		c.bytesRead.Add(int64(max(n, 0)))
		return n, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.wasReset {
		return 0, unix.ECONNRESET
	}
	return 0, io.EOF
}

// write calls try whenever the socket may be writable, until it has taken left bytes.
func (c *Conn) write(left int, try func(fd, left int) (int, error)) error {
	var err error
	waitErr := c.raw.Write(func(fd uintptr) bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		for err = nil; left > 0 && (err == nil || errors.Is(err, unix.EINTR)); {
			var n int
			n, err = try(int(fd), left)
			left -= max(n, 0)
			c.bytesWritten.Add(int64(max(n, 0)))
		}
		if errors.Is(err, unix.EAGAIN) {
			return false
		}
		// EPIPE follows a clean end of file, or a reset that was already reported.
		c.wasReset = c.wasReset || err != nil && !errors.Is(err, unix.EPIPE)
		return true
	})
	if waitErr != nil {
		err = waitErr
	}
	if err != nil {
		return fmt.Errorf("%w: %w", errWrite, err)
	}
	return nil
}
