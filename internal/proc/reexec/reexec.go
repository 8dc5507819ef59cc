// Package reexec starts this binary again as a process that outlives its caller.
package reexec

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"syscall"

	"github.com/opencontainers/runc/libcontainer/utils"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/bytejson"
)

// FirstFile is the descriptor of the first of a command's ExtraFiles.
const FirstFile = 3

// maxFiles is the most that one message passes.
const maxFiles = 16

// Process is a helper that has been started, and waits to be told its job. It
// can boot meanwhile, which takes longer than most jobs.
type Process struct {
	*exec.Cmd
	// Report is the other end of its standard error, if its starter keeps that.
	Report *os.File
	socket *os.File
}

// dropInherited keeps a helper from holding the caller's locks and pipes for as long as the container lives.
var dropInherited = sync.OnceValue(func() error { return utils.CloseExecFrom(FirstFile) })

// Start starts cmd's Args as a verb of this binary. The process has a session of
// its own, so a terminal's signals miss it, and none of the caller's stdio, which
// an engine would wait on.
func Start(cmd *exec.Cmd) (*Process, error) {
	if err := dropInherited(); err != nil {
		return nil, err
	}
	ours, theirs, err := utils.NewSockPair("helper")
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	cmd.Path, cmd.Args = "/proc/self/exe", append([]string{"aisb-runtime"}, cmd.Args...)
	cmd.Stdin, cmd.Dir = theirs, "/"
	if cmd.Env == nil {
		cmd.Env = []string{} // nil would pass on the caller's
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		ours.Close()
		return nil, fmt.Errorf("start the %s: %w", cmd.Args[1], err)
	}
	return &Process{Cmd: cmd, socket: ours}, nil
}

// Early is a Start that goes on while the caller does other work.
type Early func() (*Process, error)

// StartEarly calls start in the background.
func StartEarly(start func() (*Process, error)) Early {
	once := sync.OnceValues(start)
	go func() { _, _ = once() }() // the caller gets the result
	return once
}

// Dismiss makes a process exit that has not been told its job. Another only learns that no more will come.
func (e Early) Dismiss() {
	if e == nil {
		return
	}
	if p, err := e(); err == nil {
		p.Close()
	}
}

// Close ends the messages to the process.
func (p *Process) Close() { p.socket.Close() }

// header precedes a message: a flag for each file that comes with it, and its length.
type header [maxFiles + 4]byte

// Tell sends a process its only message.
func Tell[T any](p *Process, job T, files ...*os.File) error {
	defer p.Close()
	return Send(p, job, files...)
}

// Send sends a process a message and files, of which some may be nil. A socket,
// unlike a file, keeps no copy of a secret.
func Send[T any](p *Process, message T, files ...*os.File) error {
	defer runtime.KeepAlive(files)
	body, err := bytejson.Marshal(message)
	if err != nil {
		return err
	}
	if len(files) > maxFiles {
		return fmt.Errorf("%d files are too many for one message to the %s", len(files), p.Args[1])
	}
	var h header
	var fds []int
	for i, f := range files {
		if f != nil {
			fds, h[i] = append(fds, int(f.Fd())), 1
		}
	}
	binary.NativeEndian.PutUint32(h[maxFiles:], uint32(len(body)))
	err = unix.Sendmsg(int(p.socket.Fd()), h[:], unix.UnixRights(fds...), nil, unix.MSG_NOSIGNAL)
	if err == nil {
		_, err = p.socket.Write(body)
	}
	if err != nil {
		return fmt.Errorf("the %s has ended: %w", p.Args[1], err)
	}
	return nil
}

// Receive returns the next message to a process that Start started, with nil for
// each file that was not sent. After the last, the error wraps [io.EOF].
func Receive[T any]() (message T, files []*os.File, err error) {
	var h header
	control := make([]byte, unix.CmsgSpace(4*maxFiles))
	var n, controlLen int
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		n, controlLen, _, _, err = unix.Recvmsg(unix.Stdin, h[:], control, unix.MSG_CMSG_CLOEXEC|unix.MSG_WAITALL)
	}
	if err == nil && n < len(h) {
		err = io.EOF
	}
	if err != nil {
		return message, nil, fmt.Errorf("this command is for the runtime's own use: %w", err)
	}
	var fds []int
	if rights, _ := unix.ParseSocketControlMessage(control[:controlLen]); len(rights) > 0 {
		fds, _ = unix.ParseUnixRights(&rights[0]) // the count is checked below
	}
	if len(fds) != bytes.Count(h[:maxFiles], []byte{1}) {
		return message, nil, errors.New("some descriptors did not arrive")
	}
	files = make([]*os.File, maxFiles)
	for i := range files {
		if h[i] == 1 {
			files[i], fds = os.NewFile(uintptr(fds[0]), "passed"), fds[1:]
		}
	}
	body := make([]byte, binary.NativeEndian.Uint32(h[maxFiles:]))
	if _, err := io.ReadFull(os.Stdin, body); err != nil {
		return message, nil, fmt.Errorf("the message was cut short: %w", io.EOF) // its sender has died
	}
	err = bytejson.Unmarshal(body, &message)
	return message, files, err
}

// Rename keeps ps from calling the process "exe". The name is only a courtesy.
func Rename() { _ = os.WriteFile("/proc/self/comm", []byte("aisb-runtime"), 0) }

// Pack returns a file without a name that holds config, so that no argv, no
// environment and no directory shows it.
func Pack[T any](config T) (*os.File, error) {
	data, err := bytejson.Marshal(config)
	if err != nil {
		return nil, err
	}
	return PackBytes(data)
}

// PackBytes is Pack for what is encoded already.
func PackBytes(data []byte) (*os.File, error) {
	fd, err := unix.MemfdCreate("config", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	f := os.NewFile(uintptr(fd), "config")
	if err = f.Chmod(0o600); err == nil {
		_, err = f.Write(data)
	}
	if err == nil {
		_, err = f.Seek(0, io.SeekStart)
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// Unpack reads what Pack wrote.
func Unpack[T any](r io.Reader) (config T, err error) {
	if config, err = bytejson.Decode[T](json.NewDecoder(r)); err != nil {
		err = fmt.Errorf("this command is for the runtime's own use: %w", err)
	}
	return config, err
}
