package stdio

import (
	"os"

	"github.com/opencontainers/runc/libcontainer/utils"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

const (
	// sideTick is in milliseconds. The kernel does not say when a terminal is opened.
	sideTick = 25
	// These are the modes that a process may turn off in the caller's terminal.
	sharedLocal = unix.ICANON | unix.ECHO | unix.ISIG | unix.IEXTEN
	sharedInput = unix.ICRNL | unix.IXON
)

// side is the /dev/tty of a process whose streams are pipes. The rest of a pipeline shares the
// caller's terminal, so side takes keys only while the process has its own open, and changes
// modes only when the process does. With EXTPROC the inner terminal leaves echo and editing to the outer.
type side struct {
	outer, inner int
	screen       *modeTracker
	wasOpen      bool
	// saved is set while the outer's modes are changed.
	saved *unix.Termios
	// stop is a pipe that we close, and done is closed in answer.
	stop *os.File
	done chan struct{}
}

// AddSide gives a process with pipes a terminal beside them, if one of our streams is the terminal
// that we are in the foreground of. The process must send it over socket, unless that is nil.
// isStdin says that it must also be the standard input, since one terminal cannot feed two readers.
func (s *Streams) AddSide() (socket *os.File, isStdin bool, err error) {
	isStdin = inForeground(unix.Stdin)
	if !isStdin && !inForeground(unix.Stdout) && !inForeground(unix.Stderr) {
		return nil, false, nil
	}
	outer, err := os.OpenFile("/dev/tty", os.O_RDWR, 0)
	if err != nil {
		return nil, false, nil //nolint:nilerr // then a command outside has none either
	}
	ours, socket, err := utils.NewSockPair("terminal")
	if err != nil {
		return nil, false, err
	}
	stopped, stop, err := os.Pipe()
	if err != nil {
		return nil, false, err
	}
	if isStdin {
		s.input.to.Close()
		s.input = nil
	}
	s.side = &side{outer: int(outer.Fd()), screen: newModeTracker(outer), stop: stop, done: make(chan struct{})}
	s.trackers = append(s.trackers, s.side.screen)
	go s.side.run(ours, stopped)
	return socket, isStdin, nil
}

func inForeground(fd int) bool {
	group, err := unix.IoctlGetInt(fd, unix.TIOCGPGRP)
	return err == nil && group == unix.Getpgrp()
}

func (t *side) run(socket, stopped *os.File) {
	defer close(t.done)
	defer stopped.Close()
	stop := int(stopped.Fd())
	if !t.receive(socket, stop) {
		return // the process has not started, and says why
	}
	defer unix.Close(t.inner)
	defer t.restore()
	for t.step(stop) {
	}
	for range 64 { // more than a terminal holds
		t.show()
	}
}

// receive takes the inner terminal. The process goes on once the socket is closed.
func (t *side) receive(socket *os.File, stop int) bool {
	defer socket.Close()
	fds := []unix.PollFd{{Fd: int32(socket.Fd()), Events: unix.POLLIN}, {Fd: int32(stop)}}
	if poll(fds, -1); fds[0].Revents == 0 {
		return false
	}
	inner, _, err := files.Receive(socket)
	if err != nil {
		return false
	}
	t.inner = inner
	_ = unix.SetNonblock(inner, true) // it is open
	t.mirror()
	return true
}

// step waits for at most a tick and relays what has come. It returns false once stop is closed.
func (t *side) step(stop int) bool {
	fds := []unix.PollFd{{Fd: int32(stop)}, {Fd: -1}, {Fd: -1}}
	isOpen := await(t.inner, unix.POLLIN, 0) != unix.POLLHUP
	if isOpen {
		fds[1].Fd = int32(t.inner)
	}
	if isOpen && t.wasOpen && t.wantsKeys() { // bash, for one, opens it only to see that it can
		fds[2].Fd = int32(t.outer)
	}
	t.wasOpen = isOpen
	for i := range fds {
		fds[i].Events = unix.POLLIN
	}
	poll(fds, sideTick)
	t.mirror() // before the prompt for a password
	t.show()
	if fds[2].Revents == unix.POLLIN && t.wantsKeys() {
		t.passKeys()
	}
	return fds[0].Revents == 0
}

// wantsKeys holds a line back until the last has been read. Under EXTPROC, an end of file counts only by itself.
func (t *side) wantsKeys() bool {
	modes, err := unix.IoctlGetTermios(t.inner, unix.TCGETS)
	if err != nil || await(t.inner, unix.POLLOUT, 0) != unix.POLLOUT || !inForeground(t.outer) {
		return false
	}
	peer, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(t.inner), unix.TIOCGPTPEER, unix.O_NOCTTY|unix.O_CLOEXEC)
	if errno != 0 {
		return true
	}
	defer unix.Close(int(peer))
	return modes.Lflag&unix.ICANON == 0 || await(int(peer), unix.POLLIN, 0) == 0
}

func (t *side) passKeys() {
	const endOfFile = 4
	keys := make([]byte, 4096)
	n, err := unix.Read(t.outer, keys)
	if n == 0 {
		keys[0], n = endOfFile, 1
	}
	if err == nil {
		_, _ = unix.Write(t.inner, keys[:n]) // a terminal drops what is too much
	}
}

func (t *side) show() {
	output := make([]byte, 4096)
	if n, _ := unix.Read(t.inner, output); n > 0 {
		_, _ = t.screen.Write(output[:n]) // the terminal may be gone
	}
}

// mirror gives the inner terminal the outer's size, and turns off in the outer what is off in the inner.
// Failures are ignored: either may be gone.
func (t *side) mirror() {
	if size, err := unix.IoctlGetWinsize(t.outer, unix.TIOCGWINSZ); err == nil {
		_ = unix.IoctlSetWinsize(t.inner, unix.TIOCSWINSZ, size)
	}
	inner, err := unix.IoctlGetTermios(t.inner, unix.TCGETS)
	if err != nil {
		return
	}
	if inner.Lflag&unix.EXTPROC == 0 {
		inner.Lflag |= unix.EXTPROC
		_ = unix.IoctlSetTermios(t.inner, unix.TCSETS, inner)
	}
	local, input := sharedLocal&^inner.Lflag, sharedInput&^inner.Iflag
	if local == 0 && input == 0 {
		t.restore()
		return
	}
	outer, err := unix.IoctlGetTermios(t.outer, unix.TCGETS)
	if err != nil || !inForeground(t.outer) {
		return
	}
	if t.saved == nil {
		t.saved = outer
	}
	want := *t.saved
	want.Lflag, want.Iflag = want.Lflag&^local, want.Iflag&^input
	want.Cc[unix.VMIN], want.Cc[unix.VTIME] = 1, 0
	if want != *outer {
		_ = unix.IoctlSetTermios(t.outer, unix.TCSETS, &want)
	}
}

func (t *side) restore() {
	if t.saved != nil && inForeground(t.outer) {
		_ = unix.IoctlSetTermios(t.outer, unix.TCSETS, t.saved) // it may be gone
		t.saved = nil
	}
}

// close shows the last output and restores the caller's terminal.
func (t *side) close() {
	t.stop.Close()
	<-t.done
}
