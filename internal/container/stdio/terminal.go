package stdio

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/opencontainers/runc/libcontainer/utils"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

// Terminal returns streams for a process that gets a terminal. With
// splitStderr, a standard error that the caller redirected stays apart.
func Terminal(uid int, splitStderr bool, copyOf Copies) (_ *Streams, err error) {
	s := &Streams{HungUp: make(chan struct{}), copyOf: copyOf}
	if s.console, s.Console, err = utils.NewSockPair("console"); err != nil {
		return nil, err
	}
	// The terminal comes while libcontainer is still starting the process, which is the time to set its modes.
	s.received = sync.OnceValues(s.receiveTerminal)
	go func() { _, _ = s.received() }() // Attach gets the result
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

// AwaitModes waits until a terminal that the process has sent is ready for its first output.
func (s *Streams) AwaitModes() {
	if s != nil && s.received != nil {
		_, _ = s.received() // Attach gets the result
	}
}

func (s *Streams) attachTerminal() (err error) {
	if s.terminal, err = s.received(); err != nil {
		return fmt.Errorf("receive the container's terminal: %w", err)
	}
	s.Resume()
	s.copyOut(output{from: s.terminal, to: os.Stdout})
	fromTerminal := term.IsTerminal(unix.Stdin)
	go func() {
		const endOfFile = 4
		var to io.Writer = s.terminal
		if fromTerminal {
			to = keyboard{s}
		}
		_, err := io.Copy(to, patientStdin{})
		if !fromTerminal {
			_, _ = s.terminal.Write([]byte{endOfFile}) // it may be closed already
		} else if _, gone := term.GetState(unix.Stdin); gone != nil && !errors.Is(err, os.ErrClosed) {
			close(s.HungUp)
		}
	}()
	return nil
}

func (s *Streams) receiveTerminal() (*os.File, error) {
	defer s.console.Close()
	fd, _, err := files.Receive(s.console)
	if err != nil {
		return nil, err
	}
	// Not blocking, so that Close can interrupt a read.
	err = unix.SetNonblock(fd, true)
	if callers, noTerminal := unix.IoctlGetTermios(unix.Stdin, unix.TCGETS); err == nil && noTerminal == nil {
		err = changeModes(fd, func(modes *unix.Termios) { inheritKeys(modes, callers) })
	}
	if err == nil && !term.IsTerminal(unix.Stdout) {
		// As under runc, a pipe or a file gets no carriage returns.
		err = changeModes(fd, func(modes *unix.Termios) { modes.Oflag &^= unix.ONLCR })
	}
	if err != nil {
		unix.Close(fd)
		return nil, err
	}
	return os.NewFile(uintptr(fd), "terminal"), nil
}

// inheritKeys takes over what the user has set with stty. Without IUTF8, a backspace erases one byte of a character.
func inheritKeys(modes, callers *unix.Termios) {
	const inherited = unix.IUTF8 | unix.IXON | unix.IXOFF | unix.IXANY
	least, wait := modes.Cc[unix.VMIN], modes.Cc[unix.VTIME]
	modes.Iflag, modes.Cc = modes.Iflag&^inherited|callers.Iflag&inherited, callers.Cc
	modes.Cc[unix.VMIN], modes.Cc[unix.VTIME] = least, wait
}

func changeModes(fd int, change func(*unix.Termios)) error {
	modes, err := unix.IoctlGetTermios(fd, unix.TCGETS)
	if err != nil {
		return err
	}
	change(modes)
	return unix.IoctlSetTermios(fd, unix.TCSETS, modes)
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
	if !term.IsTerminal(unix.Stdout) {
		// Whoever reads our output may print to this terminal, and needs it to end lines.
		_ = changeModes(unix.Stdin, func(modes *unix.Termios) { modes.Oflag |= unix.OPOST })
	}
	if size := Size(); size != nil {
		if raw, err := s.terminal.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) {
				window := unix.Winsize{Row: uint16(size.Height), Col: uint16(size.Width)}
				_ = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &window)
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
