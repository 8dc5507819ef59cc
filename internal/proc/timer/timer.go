// Package timer is the process that enforces the timeout of one exec, whatever
// becomes of the client that asked for it.
//
// It learns of the command from the command itself, which gives up
// its pidfd before it runs. So there is no moment at which it runs untimed.
package timer

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	"github.com/opencontainers/runc/libcontainer/utils"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/proc/reexec"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

// Verb is the first argument of a timer.
const Verb = "timer"

// statusExpired is how a timer exits after it has ended its command.
const statusExpired = 124

// The files that a timer is passed.
const (
	fileSocket = iota
	fileForward
)

// Timer is a client's handle on a timer.
type Timer struct {
	// Socket is where the command must send its pidfd.
	Socket  *os.File
	process *reexec.Process
	mark    mark
}

// job is what a timer is told.
type job struct {
	Timeout time.Duration
	Mark    mark
}

// Start starts a timer for a command that is yet to be started, and marks the command. A process has
// only one pidfd socket, so the timer passes the pidfd on to forward, if that is a path.
func Start(command *specs.Process, timeout time.Duration, forward string) (*Timer, error) {
	j := job{timeout, addMark(command)}
	next, err := files.DialFile(forward)
	if err != nil {
		return nil, err
	}
	defer next.Close()
	timers, commands, err := utils.NewSockPair("pidfd")
	if err != nil {
		return nil, err
	}
	defer timers.Close()
	process, err := reexec.Start(&exec.Cmd{Args: []string{Verb}, Env: []string{"GOMAXPROCS=1"}})
	if err == nil {
		err = reexec.Tell(process, j, []*os.File{fileSocket: timers, fileForward: next}...)
	}
	if err != nil {
		commands.Close()
		return nil, err
	}
	return &Timer{Socket: commands, process: process, mark: j.Mark}, nil
}

// Wait waits until the command with that pid has ended, and reports whether the
// timer ended it. If the timer dies, Wait ends the command in its place.
func (t *Timer) Wait(pid int) (expired bool, err error) {
	err = t.process.Wait()
	if err == nil {
		return false, nil
	}
	if t.process.ProcessState.ExitCode() == statusExpired {
		return true, nil
	}
	terminate(pid, t.mark)
	return false, fmt.Errorf("the command was ended, because the process that timed it has died: %w", err)
}

// Run is the timer. It returns its exit status.
func Run() (status int, err error) {
	reexec.Rename()
	j, passed, err := reexec.Receive[job]()
	if err != nil {
		return 1, err
	}
	fd, name, err := files.Receive(passed[fileSocket])
	if errors.Is(err, io.EOF) {
		return 0, nil // the command did not start
	}
	if err != nil {
		return 1, err
	}
	pidfd := os.NewFile(uintptr(fd), name)
	if next := passed[fileForward]; next != nil {
		_ = files.Send(next, pidfd) // a listener that has left does not lift the timeout
		next.Close()
	}
	exited := make(chan struct{})
	go func() {
		files.Await(pidfd, -1)
		close(exited)
	}()
	select {
	case <-exited:
		return 0, nil
	case <-time.After(j.Timeout):
	}
	pid, err := files.PidOf(pidfd)
	if errors.Is(err, unix.ESRCH) {
		return 0, nil // it made it just in time
	}
	if err != nil {
		return 1, err
	}
	terminate(pid, j.Mark)
	return statusExpired, nil
}
