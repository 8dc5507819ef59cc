package lab

import (
	"io"
	"os"
	"strings"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

// Keys for [Terminal.Type].
const (
	CtrlC = "\x03"
	CtrlZ = "\x1a"
)

// Terminal is a process with a controlling terminal. All that it writes there is its Stdout.
type Terminal struct {
	*Process
	master *os.File
}

// Terminal starts a program on a new terminal of 40 rows and 120 columns.
func (u *User) Terminal(program string, args ...string) *Terminal {
	u.t.Helper()
	blocking, slave, err := pty.Open()
	Check(u.t, err)
	defer slave.Close()
	defer blocking.Close()
	// Close interrupts a read, and so hangs up, only on a non-blocking file.
	fd, err := unix.FcntlInt(blocking.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	Check(u.t, err)
	Check(u.t, unix.SetNonblock(fd, true))
	term := &Terminal{Process: &Process{t: u.t}, master: os.NewFile(uintptr(fd), "terminal")}
	u.t.Cleanup(func() { term.master.Close() })
	term.Resize(40, 120)

	cmd := u.Command(program, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = slave, slave, slave
	cmd.SysProcAttr.Setctty = true
	own(u.t, slave, cmd)
	// The master stays open after the output ends: closing it would send SIGHUP.
	term.Process = launch(u.t, cmd, collect(io.NopCloser(term.master)), collect(io.NopCloser(strings.NewReader(""))))
	return term
}

// Type sends keys.
func (term *Terminal) Type(keys string) {
	term.t.Helper()
	_, err := term.master.WriteString(keys)
	Check(term.t, err)
}

// Converse awaits the prompt of each step, and then types its keys.
func (term *Terminal) Converse(steps [][2]string) {
	term.t.Helper()
	for _, step := range steps {
		term.Await(step[0])
		term.Type(step[1])
	}
}

// Resize changes the window's size.
func (term *Terminal) Resize(rows, columns uint16) {
	term.t.Helper()
	term.control(func(fd int) error {
		return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: rows, Col: columns})
	})
}

// Modes returns the terminal's settings.
func (term *Terminal) Modes() unix.Termios {
	term.t.Helper()
	var modes *unix.Termios
	term.control(func(fd int) (err error) {
		modes, err = unix.IoctlGetTermios(fd, unix.TCGETS)
		return err
	})
	return *modes
}

// HangUp closes the window.
func (term *Terminal) HangUp() {
	term.t.Helper()
	Check(term.t, term.master.Close())
}

func (term *Terminal) control(ioctl func(fd int) error) {
	term.t.Helper()
	raw, err := term.master.SyscallConn()
	Check(term.t, err)
	Check(term.t, raw.Control(func(fd uintptr) { err = ioctl(int(fd)) }))
	Check(term.t, err)
}
