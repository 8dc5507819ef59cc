package files

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"runtime"

	"golang.org/x/sys/unix"
)

// Send passes f and its name over a Unix socket, as libcontainer passes a terminal or a pidfd.
func Send(socket, f *os.File) error {
	defer runtime.KeepAlive(f)
	err := unix.Sendmsg(int(socket.Fd()), []byte(f.Name()), unix.UnixRights(int(f.Fd())), nil, unix.MSG_NOSIGNAL)
	return os.NewSyscallError("sendmsg", err)
}

// Receive returns the descriptor that [Send] passed, and its name. The error is
// [io.EOF] if the other end closed without sending one.
func Receive(socket *os.File) (fd int, name string, err error) {
	data, control := make([]byte, unix.PathMax), make([]byte, unix.CmsgSpace(4))
	var n, controlLen int
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		n, controlLen, _, _, err = unix.Recvmsg(int(socket.Fd()), data, control, unix.MSG_CMSG_CLOEXEC)
	}
	if err != nil {
		return -1, "", os.NewSyscallError("recvmsg", err)
	}
	if n == 0 {
		return -1, "", io.EOF
	}
	messages, err := unix.ParseSocketControlMessage(control[:controlLen])
	if err != nil || len(messages) != 1 {
		return -1, "", errors.Join(errors.New("no descriptor came"), err)
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return -1, "", err
	}
	return fds[0], string(data[:n]), nil
}

// AtSocket calls use with an address for the Unix socket at path. The path itself
// may be longer than the 107 bytes that an address holds.
func AtSocket[T any](path string, use func(network string, addr *net.UnixAddr) (T, error)) (none T, err error) {
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return none, err
	}
	defer dir.Close()
	return use("unix", &net.UnixAddr{Name: fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path))})
}

// DialSocket connects to the Unix socket at a path of any length.
func DialSocket(path string) (*net.UnixConn, error) {
	return AtSocket(path, func(network string, addr *net.UnixAddr) (*net.UnixConn, error) {
		return net.DialUnix(network, nil, addr)
	})
}

// DialFile connects to a Unix socket on behalf of another process. For no path it returns nil.
func DialFile(path string) (*os.File, error) {
	if path == "" {
		return nil, nil
	}
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Net: "unix", Name: path})
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return conn.File()
}
