package fence

import (
	"cmp"
	"net"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const inwardTimeout = 30 * time.Second

// Inward returns a dialer whose TCP connections start inside netns. It goes on
// working once the process has lost the right to enter a namespace: one thread
// stays in netns for the life of the process, and does nothing but make sockets.
func Inward(netns *os.File) (*net.Dialer, error) {
	jobs, entered := make(chan func()), make(chan error)
	go func() {
		entered <- inside(netns, func() error {
			entered <- nil
			for {
				(<-jobs)()
			}
		})
	}()
	if err := <-entered; err != nil {
		return nil, err
	}
	control := func(network, _ string, raw syscall.RawConn) error {
		var failed error
		err := raw.Control(func(fd uintptr) {
			result := make(chan error)
			jobs <- func() { result <- replaceSocket(int(fd), network) }
			failed = <-result
		})
		return cmp.Or(err, failed)
	}
	return &net.Dialer{Timeout: inwardTimeout, KeepAlive: -1, Control: control}, nil
}

// replaceSocket makes fd a new socket of the calling thread's namespace.
func replaceSocket(fd int, network string) error {
	family := unix.AF_INET
	if network == "tcp6" {
		family = unix.AF_INET6
	}
	socket, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("socket", err)
	}
	defer unix.Close(socket)
	return os.NewSyscallError("dup3", unix.Dup3(socket, fd, unix.O_CLOEXEC))
}
