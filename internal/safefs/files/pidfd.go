package files

import (
	"bytes"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// Pidfd returns a file that stands for a process, and that becomes readable when that has exited.
func Pidfd(pid int) (*os.File, error) {
	fd, err := unix.PidfdOpen(pid, unix.PIDFD_NONBLOCK)
	if err != nil {
		return nil, os.NewSyscallError("pidfd_open", err)
	}
	return os.NewFile(uintptr(fd), "pidfd"), nil
}

// Await waits until f is readable or hung up, or for at most so many
// milliseconds if they are not negative. It reports which came first.
func Await(f *os.File, milliseconds int) (ready bool) {
	for {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(f.Fd()), Events: unix.POLLIN}}, milliseconds)
		if !errors.Is(err, unix.EINTR) {
			return n > 0
		}
	}
}

// Ready returns a channel that closes when a non-blocking file is readable or hung up. A
// goroutine in [Await] can keep a processor from all others for 10 ms, and this one does not.
func Ready(f *os.File) <-chan struct{} {
	ready := make(chan struct{})
	go func() {
		if conn, err := f.SyscallConn(); err == nil {
			_ = conn.Read(func(uintptr) bool { return Await(f, 0) }) // Go takes a lost reader for an error
		}
		Await(f, -1)
		close(ready)
	}()
	return ready
}

// PidOf returns the pid that a pidfd's process has in our namespace.
func PidOf(pidfd *os.File) (pid int, err error) {
	info, err := os.ReadFile(fmt.Sprintf("/proc/self/fdinfo/%d", pidfd.Fd()))
	if err != nil {
		return 0, err
	}
	_, rest, _ := bytes.Cut(info, []byte("\nPid:"))
	if _, err := fmt.Sscan(string(rest), &pid); err != nil {
		return 0, fmt.Errorf("read the pid of a pidfd: %w", err)
	}
	if pid <= 0 {
		return 0, unix.ESRCH
	}
	return pid, nil
}
