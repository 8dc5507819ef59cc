package pid1

// #include "pid1.h"
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"syscall"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/container"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

// socketPath is where PID 1 listens for execs. The container's directory is
// its owner's alone, and is shown to no sandbox.
func (l Launch) socketPath() string { return filepath.Join(l.Dir, "exec.sock") }

func (l Launch) listen() (*os.File, error) {
	listener, err := files.AtSocket(l.socketPath(), net.ListenUnix)
	if err != nil {
		return nil, fmt.Errorf("open the socket for exec: %w", err)
	}
	defer listener.Close()
	listener.SetUnlinkOnClose(false)
	if err := os.Chmod(l.socketPath(), 0o600); err != nil {
		return nil, err
	}
	return listener.File()
}

// CanFork reports whether PID 1 can start the process. It cannot give one what takes
// the host's privileges, such as a label, a priority or other limits.
func (l Launch) CanFork() bool {
	rest := func(p specs.Process) specs.Process {
		p.Args, p.Env, p.Cwd, p.User, p.Capabilities = nil, nil, "", specs.User{}, nil
		p.Terminal, p.ConsoleSize = false, nil
		p.Rlimits = slices.DeleteFunc(append([]specs.POSIXRlimit{}, p.Rlimits...), isMark)
		return p
	}
	return len(l.Files) == 0 && reflect.DeepEqual(rest(*l.Process), rest(*l.Plan.Spec.Process)) &&
		files.Exists(l.socketPath())
}

// isMark picks out the one limit that PID 1 can set, by which a timer knows its command.
func isMark(l specs.POSIXRlimit) bool {
	return l.Type == "RLIMIT_LOCKS" && l.Hard == unix.RLIM_INFINITY
}

// Forked is an exec that is a child of PID 1.
type Forked struct {
	// Pid is its pid on the host.
	Pid   int
	pidfd *os.File
	conn  *net.UnixConn
}

var errEndedEarly = errors.New("the command did not start: it was killed, or the sandbox has ended")

// CwdError explains a directory in which an exec cannot start.
func CwdError(cwd string, cause error) error {
	return fmt.Errorf("cannot work in %s: %w\nhint: give --cwd a directory that the sandbox has", cwd, cause)
}

// Fork has PID 1 start the process. streams are its three pipes, or else the socket over which it
// sends its terminal. pidfdSocket, if set, gets its pidfd before it runs. They stay the caller's to close.
func (l Launch) Fork(streams []*os.File, pidfdSocket *os.File) (_ *Forked, err error) {
	c, extra := l.command()
	c.size = *cmp.Or(l.Process.ConsoleSize, &specs.Box{})
	message, err := c.encode()
	if err != nil {
		return nil, err
	}
	f := &Forked{}
	if f.conn, err = files.DialSocket(l.socketPath()); err != nil {
		return nil, fmt.Errorf("%w: %w", errEndedEarly, errors.Unwrap(err))
	}
	defer func() {
		if err != nil {
			f.close() // on which the process exits
		}
	}()
	if err := f.expect(C.REPORT_FORKED, l.Process); err != nil {
		return nil, err
	}
	if f.Pid, err = files.PidOf(f.pidfd); err != nil {
		return nil, fmt.Errorf("%w: %w", errEndedEarly, err)
	}
	if pidfdSocket != nil {
		if err := files.Send(pidfdSocket, f.pidfd); err != nil {
			return nil, fmt.Errorf("send the command's pidfd: %w", err)
		}
	}
	var fds []int
	for _, stream := range slices.Concat(streams, extra) {
		fds = append(fds, int(stream.Fd()))
	}
	// If these fail, the process has ended, and the next report says why.
	if _, _, err := f.conn.WriteMsgUnix([]byte{0}, unix.UnixRights(fds...), nil); err == nil {
		_, _ = f.conn.Write(message)
	}
	return f, f.expect(C.REPORT_STARTED, l.Process)
}

// next returns the next report, and keeps a pidfd that comes with it.
func (f *Forked) next() (r C.struct_report, err error) {
	control := make([]byte, unix.CmsgSpace(4))
	n, controlLen, _, _, err := f.conn.ReadMsgUnix(bytesOf(&r), control)
	if err == nil && n < C.sizeof_struct_report {
		err = io.ErrUnexpectedEOF
	}
	if err != nil || controlLen == 0 {
		return r, err
	}
	rights, err := unix.ParseSocketControlMessage(control[:controlLen])
	if err != nil {
		return r, err
	}
	fds, err := unix.ParseUnixRights(&rights[0])
	if err == nil {
		f.pidfd = os.NewFile(uintptr(fds[0]), "setns") // as libcontainer names that of an exec
	}
	return r, err
}

func (f *Forked) expect(kind C.int32_t, p *specs.Process) error {
	r, err := f.next()
	step, errno := C.GoString(&r.step[0]), unix.Errno(r.value)
	switch {
	case err == nil && r.kind == kind:
		return nil
	case err != nil || r.kind != C.REPORT_FAILED:
		return errEndedEarly
	case step == "fork" && errno == unix.EAGAIN:
		return container.ErrProcessLimit
	case step == "chdir":
		return CwdError(p.Cwd, errno)
	}
	return fmt.Errorf("the command did not start: %s: %w", step, errno)
}

// Signal signals the process or its process group, unless the process has ended.
func (f *Forked) Signal(sig unix.Signal, group bool) {
	send := func(sig unix.Signal) error { return unix.PidfdSendSignal(int(f.pidfd.Fd()), sig, nil, 0) }
	// Once PID 1 has reaped it, its number may be another's.
	if !group || send(0) != nil || unix.Kill(-f.Pid, sig) != nil {
		_ = send(sig)
	}
	if sig == unix.SIGKILL {
		f.Killed()
	}
}

// Killed says that the process has been killed, so that Wait needs no word from
// PID 1. That is frozen while the sandbox is paused.
func (f *Forked) Killed() { _ = f.conn.CloseRead() } // it may be closed already

// Wait waits until the process has ended. What it used is not known.
func (f *Forked) Wait() Exit {
	status := syscall.WaitStatus(unix.SIGKILL) // with no word from PID 1, it went with that
	if r, err := f.next(); err == nil && r.kind == C.REPORT_EXITED {
		status = syscall.WaitStatus(r.value)
	}
	files.Await(f.pidfd, -1)
	return NewExit(status, &syscall.Rusage{})
}

func (f *Forked) close() {
	f.conn.Close()
	f.pidfd.Close()
}
