package initproc

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/confine"
	"github.com/aisb-runtime/aisb-runtime/internal/helper"
)

// Forwarded are the signals that are passed on to a command.
var Forwarded = []os.Signal{
	unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM,
	unix.SIGWINCH, unix.SIGTSTP, unix.SIGCONT,
}

// Init is PID 1. It starts the command, forwards signals to it, reaps orphans
// and returns the command's status, after which the kernel ends all the rest.
func Init(configFD string) (status int, err error) {
	signals, exits := make(chan os.Signal, 32), make(chan os.Signal, 1)
	signal.Notify(exits, unix.SIGCHLD)
	signal.Notify(signals, Forwarded...)

	c, err := readCommand(configFD)
	if err != nil {
		return StatusFailed, err
	}
	if err := c.redirectStderr(); err != nil {
		return StatusFailed, err
	}
	unix.CloseOnExec(c.Caller)
	if c.Exit != 0 {
		unix.CloseOnExec(c.Exit)
	}
	pid, err := start(c)
	if c.tell(StatusFailed, err); err != nil {
		return StatusFailed, err
	}
	caller, callerGone := os.NewFile(uintptr(c.Caller), "caller"), make(chan struct{})
	if c.Detach {
		caller.Close()
	} else {
		go func() {
			_, _ = io.Copy(io.Discard, caller) // it never writes
			close(callerGone)
		}()
		// A write fails only if the caller is gone, which the loop notices.
		_, _ = caller.Write([]byte{Ready})
	}
	for {
		select {
		case <-callerGone:
			return 128 + int(unix.SIGHUP), nil
		case sig := <-signals:
			forward(pid, sig.(unix.Signal))
		case <-exits:
			switch state := reap(pid); {
			case state == nil:
			case !state.Stopped():
				return c.leave(*state), nil
			case c.Process.Terminal && state.StopSignal() == unix.SIGTSTP:
				_, _ = caller.Write([]byte{Suspended})
			}
		}
	}
}

// start starts the enter step in a nested user namespace, and lets it go on
// once this process is as confined as the command will be.
func start(c command) (pid int, err error) {
	childEnd, ourEnd, err := os.Pipe()
	if err != nil {
		return 0, err
	}
	defer ourEnd.Close()
	user, next := c.Process.User, command{Process: c.Process}
	fds := []uintptr{0, 1, 2, childEnd.Fd()}
	if c.Detach {
		next.Detach, next.Caller, fds = true, len(fds), append(fds, uintptr(c.Caller))
	}
	pid, err = syscall.ForkExec(Path, []string{Path, VerbEnter, strconv.Itoa(helper.FirstFile)}, &syscall.ProcAttr{
		Env:   []string{oneCPU},
		Files: fds,
		Sys: &syscall.SysProcAttr{
			Cloneflags:  unix.CLONE_NEWUSER,
			UidMappings: []syscall.SysProcIDMap{{ContainerID: int(user.UID), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{ContainerID: int(user.GID), Size: 1}},
			AmbientCaps: []uintptr{unix.CAP_SETPCAP},
			Setpgid:     true,
			Foreground:  c.Process.Terminal,
		},
	})
	childEnd.Close()
	if err != nil {
		return 0, fmt.Errorf("start the command in a nested user namespace: %w\nhint: the sysctl user.max_user_namespaces must allow two for each sandbox", err)
	}
	spareThreads()
	if err := errors.Join(holdUserns(pid), confine.Hide(), confine.Keep(0), closingFilter().Load()); err != nil {
		return 0, err
	}
	return pid, json.NewEncoder(ourEnd).Encode(next)
}

func holdUserns(pid int) error {
	f, err := os.Open(fmt.Sprintf("/proc/%d/ns/user", pid))
	if err != nil {
		return err
	}
	defer f.Close()
	return unix.Dup3(int(f.Fd()), usernsFD, unix.O_CLOEXEC)
}

// spareThreads leaves the Go runtime idle threads. It dies if it cannot make
// one, and a fork bomb takes every slot that the process limit has left.
func spareThreads() {
	const spares = 2
	var locked sync.WaitGroup
	locked.Add(spares)
	for range spares {
		go func() {
			runtime.LockOSThread()
			locked.Done()
			locked.Wait()
			runtime.UnlockOSThread()
		}()
	}
	locked.Wait()
}

// forward signals the command's process group, as a terminal would, but for
// signals whose meaning is the command's own.
func forward(pid int, sig unix.Signal) {
	own := sig == unix.SIGUSR1 || sig == unix.SIGUSR2 || sig == unix.SIGALRM
	if own || unix.Kill(-pid, sig) != nil {
		_ = unix.Kill(pid, sig) // it may have just exited
	}
}

// reap collects every child that has changed state, and returns pid's new state.
func reap(pid int) (state *unix.WaitStatus) {
	for {
		var status unix.WaitStatus
		switch child, _ := unix.Wait4(-1, &status, unix.WNOHANG|unix.WUNTRACED, nil); {
		case child <= 0:
			return state
		case child == pid:
			state = &status
		}
	}
}
