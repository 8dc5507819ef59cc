package relay

import (
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// An unprivileged user's pipes may hold 64 MiB in all (fs.pipe-user-pages-soft).
// Past that, every new pipe of that user shrinks, so we leave room.
const (
	pipeSize     = 1 << 20
	maxPipes     = 32
	maxIdlePipes = 4
)

type pipe struct{ r, w int }

type pipePool struct {
	mu      sync.Mutex
	idle    []*pipe
	open    int
	retryAt time.Time // after a failure, when to ask the kernel again
}

var pipes pipePool

// get returns an empty pipe, or nil if none can be had.
func (pool *pipePool) get() *pipe {
	pool.mu.Lock()
	defer pool.mu.Unlock()
	if last := len(pool.idle) - 1; last >= 0 {
		p := pool.idle[last]
		pool.idle = pool.idle[:last]
		return p
	}
	if pool.open >= maxPipes || time.Now().Before(pool.retryAt) {
		return nil
	}
	p, err := newPipe()
	if err != nil {
		pool.retryAt = time.Now().Add(time.Second)
		return nil
	}
	pool.open++
	return p
}

// put takes back an empty pipe.
func (pool *pipePool) put(p *pipe) {
	pool.mu.Lock()
	keep := len(pool.idle) < maxIdlePipes
	if keep {
		pool.idle = append(pool.idle, p)
	}
	pool.mu.Unlock()
	if !keep {
		pool.discard(p)
	}
}

func (pool *pipePool) discard(p *pipe) {
	p.close()
	pool.mu.Lock()
	defer pool.mu.Unlock()
	pool.open--
}

func newPipe() (*pipe, error) {
	var fds [2]int
	if err := unix.Pipe2(fds[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return nil, err
	}
	p := &pipe{r: fds[0], w: fds[1]}
	if _, err := unix.FcntlInt(uintptr(p.w), unix.F_SETPIPE_SZ, pipeSize); err != nil {
		p.close()
		return nil, err
	}
	return p, nil
}

func (p *pipe) close() {
	_ = unix.Close(p.r)
	_ = unix.Close(p.w)
}
