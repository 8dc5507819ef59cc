package relay

import (
	"errors"
	"io"
	"math"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// All is the count that makes CopyTo run until its source ends.
const All = math.MaxInt64

// Join relays between client and server until both have finished or either
// fails, then closes both. What the server sends is copied as it is. forward
// carries what the client sends, and returns the error that stopped it: io.EOF
// passes on a half-close, and an error of its own resets both connections.
func Join(client, server *Conn, forward func() error) {
	var halfClosed atomic.Bool
	clean := make(chan bool)
	go func() { clean <- finish(client, server, server.CopyTo(client, All), &halfClosed) }()
	if sent, received := finish(server, client, forward(), &halfClosed), <-clean; sent && received {
		_ = client.Close()
		_ = server.Close()
		return
	}
	client.Reset()
	server.Reset()
}

// finish passes on the end of one direction, and reports whether it was clean.
func finish(dst, src *Conn, err error, halfClosed *atomic.Bool) bool {
	defer src.isDone.Store(true)
	switch {
	case errors.Is(err, io.EOF):
		if !halfClosed.Swap(true) { // closing passes on the second end
			_ = dst.CloseWrite() // if dst is dead, the other direction finds out
		}
		return true
	case errors.Is(err, errWrite):
		// dst may have answered before it hung up, as a server does that refuses
		// an upload. The other direction delivers that, then meets the failure.
		_ = src.tcp.SetWriteDeadline(time.Now().Add(grace))
	default:
		dst.Reset()
		src.Reset()
	}
	return false
}

// CopyTo copies n bytes from c to dst, inside the kernel when a pipe is free.
// It returns io.EOF if c ends first.
func (c *Conn) CopyTo(dst *Conn, n int64) error {
	for n > 0 {
		moved, err := c.move(dst, n)
		if err != nil {
			return err
		}
		n -= int64(moved)
	}
	return nil
}

// move waits for bytes, and passes up to limit of them to dst.
func (c *Conn) move(dst *Conn, limit int64) (int, error) {
	var p *pipe
	var buf *buffer
	n, err := c.read(func(fd int) (n int, err error) {
		p = pipes.get()
		if p == nil {
			buf, n, err = readBuffer(fd, limit)
			return n, err
		}
		n, err = splice(p.w, fd, int(min(limit, pipeSize)))
		if n <= 0 {
			pipes.put(p)
		}
		return n, err
	})
	if err != nil {
		return 0, err
	}
	if p == nil {
		defer buffers.Put(buf)
		return n, dst.Send(buf[:n])
	}
	if err := dst.write(n, func(fd, left int) (int, error) { return splice(fd, p.r, left) }); err != nil {
		pipes.discard(p) // it still holds this connection's bytes
		return 0, err
	}
	pipes.put(p)
	return n, nil
}

func splice(dst, src, n int) (int, error) {
	moved, err := unix.Splice(src, nil, dst, nil, n, unix.SPLICE_F_MOVE|unix.SPLICE_F_NONBLOCK)
	return int(moved), err
}
