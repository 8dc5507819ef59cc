package stdio

import (
	"bytes"
	"os"
	"os/signal"

	"golang.org/x/sys/unix"
)

// Interrupt is how a Ctrl-C came to a process.
type Interrupt int32

const (
	// NoInterrupt is the zero value.
	NoInterrupt Interrupt = iota
	// Signalled is by the caller's terminal, which has signalled our whole process group.
	Signalled
	// Typed is into the process's own terminal, so that the caller knows nothing of it.
	Typed
)

// Pass ends this process by SIGINT, since a shell goes on with its script after any exit, even with
// status 130. It returns if there was no Ctrl-C, or if no shell in this session can be waiting.
func (i Interrupt) Pass() {
	if session, _ := unix.Getsid(0); i == NoInterrupt || session == os.Getpid() { // it cannot fail for 0
		return
	}
	signal.Reset(unix.SIGINT)
	if i == Typed {
		_ = unix.Kill(0, unix.SIGINT) // we are a member, so it cannot fail
	}
	_ = unix.Tgkill(os.Getpid(), unix.Gettid(), unix.SIGINT) // this thread takes it before the call returns
}

// Interrupt returns how the last Ctrl-C came, unless other keys have followed it.
func (s *Streams) Interrupt() Interrupt { return Interrupt(s.interrupt.Load()) }

// NoteSIGINT notes a signal that we have caught, if a terminal can have sent it.
func (s *Streams) NoteSIGINT() {
	if inForeground(unix.Stdin) || inForeground(unix.Stdout) || inForeground(unix.Stderr) {
		s.interrupt.Store(int32(Signalled))
	}
}

// keyboard writes the caller's keys to the process's terminal, and notes a Ctrl-C that raises a signal there.
type keyboard struct{ *Streams }

func (k keyboard) Write(keys []byte) (int, error) {
	const ctrlC = 3 // not the terminal's own setting, which the process can turn into any key
	last := NoInterrupt
	if raw, err := k.terminal.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { // if it is closed, the write says so
			modes, err := unix.IoctlGetTermios(int(fd), unix.TCGETS)
			if err == nil && modes.Lflag&unix.ISIG != 0 && bytes.HasSuffix(keys, []byte{ctrlC}) {
				last = Typed
			}
		})
	}
	k.interrupt.Store(int32(last))
	return k.terminal.Write(keys)
}
