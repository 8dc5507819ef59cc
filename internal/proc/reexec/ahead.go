package reexec

import (
	"os"
	"os/exec"
	"strconv"

	"golang.org/x/sys/unix"
)

// StartAhead is [Start] for a caller that is about to exec. It returns a descriptor for [Inherit].
func StartAhead(cmd *exec.Cmd) (int, error) {
	kept, err := inheritable()
	if err != nil {
		return 0, err
	}
	p, err := Start(cmd)
	if err != nil {
		return 0, err
	}
	defer p.Close()
	for _, fd := range kept { // an argument may name one in /dev/fd
		if _, err := unix.FcntlInt(fd, unix.F_SETFD, 0); err != nil {
			return 0, os.NewSyscallError("fcntl", err)
		}
	}
	fd, err := unix.FcntlInt(p.socket.Fd(), unix.F_DUPFD, FirstFile)
	return fd, os.NewSyscallError("dup", err)
}

// inheritable returns the descriptors that an exec would leave open.
func inheritable() (fds []uintptr, err error) {
	entries, err := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name()) // each is a number
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && flags&unix.FD_CLOEXEC == 0 {
			fds = append(fds, uintptr(fd))
		}
	}
	return fds, err
}

// Inherit returns the process that [StartAhead] started before an exec. It can only be sent messages.
func Inherit(verb string, fd int) *Process {
	unix.CloseOnExec(fd)
	return &Process{Cmd: &exec.Cmd{Args: []string{"aisb-runtime", verb}}, socket: os.NewFile(uintptr(fd), verb)}
}
