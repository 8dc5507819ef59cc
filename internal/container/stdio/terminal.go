package stdio

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/opencontainers/runc/libcontainer/utils"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// Terminal returns streams for a process that gets a terminal. With
// splitStderr, a standard error that the caller redirected stays apart.
func Terminal(uid int, splitStderr bool, copyOf Copies) (_ *Streams, err error) {
	s := &Streams{HungUp: make(chan struct{}), copyOf: copyOf}
	if s.console, s.Console, err = utils.NewSockPair("console"); err != nil {
		return nil, err
	}
	if splitStderr && !term.IsTerminal(unix.Stderr) {
		s.Stderr, err = s.output(os.Stderr, uid)
	}
	return s, err
}

// Size returns the size of the caller's terminal, or nil.
func Size() *specs.Box {
	for _, fd := range []int{unix.Stdin, unix.Stdout} {
		if size, err := unix.IoctlGetWinsize(fd, unix.TIOCGWINSZ); err == nil {
			return &specs.Box{Height: uint(size.Row), Width: uint(size.Col)}
		}
	}
	return nil
}

func (s *Streams) attachTerminal() (err error) {
	defer s.console.Close()
	if s.terminal, err = receive(s.console); err != nil {
		return fmt.Errorf("receive the container's terminal: %w", err)
	}
	s.Resume()
	s.copyOut(os.Stdout, s.terminal)
	fromTerminal := term.IsTerminal(unix.Stdin)
	go func() {
		const endOfFile = 4
		_, err := io.Copy(s.terminal, patientStdin{})
		if !fromTerminal {
			_, _ = s.terminal.Write([]byte{endOfFile}) // it may be closed already
		} else if _, gone := term.GetState(unix.Stdin); gone != nil && !errors.Is(err, os.ErrClosed) {
			close(s.HungUp)
		}
	}()
	return nil
}

func receive(socket *os.File) (*os.File, error) {
	name, control := make([]byte, unix.PathMax), make([]byte, unix.CmsgSpace(4))
	_, n, _, _, err := unix.Recvmsg(int(socket.Fd()), name, control, unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return nil, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:n])
	if err != nil || len(messages) != 1 {
		return nil, errors.Join(errors.New("no descriptor came"), err)
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return nil, err
	}
	// Not blocking, so that Close can interrupt a read.
	if err := unix.SetNonblock(fds[0], true); err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fds[0]), "terminal"), nil
}

// HasTerminal reports whether the process has a terminal of its own.
func (s *Streams) HasTerminal() bool { return s.terminal != nil }

// Resume hands every key and the terminal's size to the process. Failures are
// ignored: the caller may have no terminal, or may have just lost it.
func (s *Streams) Resume() {
	if s.terminal == nil || inBackground() {
		return
	}
	if state, err := term.MakeRaw(unix.Stdin); err == nil && s.saved == nil {
		s.saved = state
	}
	if size := Size(); size != nil {
		if raw, err := s.terminal.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) {
				_ = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Row: uint16(size.Height), Col: uint16(size.Width)})
			})
		}
	}
}

// Suspend stops our process group as Ctrl-Z would, and returns when it is
// continued. Call it on the main thread: that one takes the signal, and so stops
// before the call returns.
func (s *Streams) Suspend() {
	s.restore()
	_ = unix.Kill(0, unix.SIGTSTP) // we are a member, so it cannot fail
	s.Resume()
}

func (s *Streams) restore() {
	if s.saved != nil {
		_ = term.Restore(unix.Stdin, s.saved) // the terminal may be gone
		s.saved = nil
	}
}
