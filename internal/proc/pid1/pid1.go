package pid1

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/proc/confine"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/bytejson"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// Forwarded are the signals that are passed on to a command.
var Forwarded = []os.Signal{
	unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM,
	unix.SIGWINCH, unix.SIGTSTP, unix.SIGCONT,
}

// Init is PID 1. It starts the command, forwards signals to it, reaps orphans
// and returns the command's status, after which the kernel ends all the rest.
func Init(configFD string) (status int, err error) {
	pid, nested := confine.Nested()
	if pid < 0 {
		return StatusFailed, errors.New("this command is for the runtime's own use")
	} else if pid == 0 {
		return enterNested(configFD, nested)
	}
	signals, exits := make(chan os.Signal, 32), make(chan os.Signal, 1)
	signal.Notify(exits, unix.SIGCHLD)
	signal.Notify(signals, Forwarded...)

	c, err := readCommand(configFD)
	if err != nil {
		return StatusFailed, err
	}
	commandFile.Close()
	if err := c.redirectStderr(); err != nil {
		return StatusFailed, err
	}
	err = startNested(pid, nested, c)
	if err != nil {
		c.reportFailure(StatusFailed, err)
		return StatusFailed, err
	}
	idle := c.isIdle()
	if idle {
		_, _ = unix.Wait4(pid, nil, 0, nil) // it only made the namespace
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
			switch {
			case !idle:
				forward(pid, sig.(unix.Signal))
			case sig == unix.SIGHUP || sig == unix.SIGINT || sig == unix.SIGQUIT || sig == unix.SIGTERM:
				return c.recordExit(0), nil
			}
		case <-exits:
			switch state := reap(pid); {
			case state == nil || idle: // when idle, the pid may be another's by now
			case !state.Stopped():
				return c.recordExit(*state), nil
			case c.Process.Terminal && state.StopSignal() == unix.SIGTSTP:
				_, _ = caller.Write([]byte{Suspended})
			}
		}
	}
}

// startNested prepares the child's user namespace, and lets it go on once this process
// is as confined as the command will be.
func startNested(pid int, child *os.File, c command) error {
	defer child.Close()
	if _, err := child.Read(make([]byte, 1)); err != nil {
		return errors.New("the command got no user namespace\n" +
			"hint: the sysctl user.max_user_namespaces must allow two for each sandbox")
	}
	err := errors.Join(c.mapUsers(pid), unix.Setpgid(pid, pid))
	if err == nil && c.Process.Terminal {
		err = unix.IoctlSetPointerInt(unix.Stdin, unix.TIOCSPGRP, pid)
	}
	reserveThreads()
	if err := errors.Join(err, holdUserns(pid), confine.Hide(), confine.Keep(0), finalFilter().Load()); err != nil {
		return err
	}
	return bytejson.Encode(child, c, "")
}

func (c command) mapUsers(pid int) error {
	set := func(file, text string) error {
		return os.WriteFile(fmt.Sprintf("/proc/%d/%s", pid, file), []byte(text), 0)
	}
	if c.ManyUsers {
		return errors.Join(set("uid_map", spec.NestedMap()), set("gid_map", spec.NestedMap()))
	}
	user := c.Process.User
	return errors.Join(
		set("setgroups", "deny"), set("uid_map", fmt.Sprint(user.UID, " 0 1")), set("gid_map", fmt.Sprint(user.GID, " 0 1")),
	)
}

func holdUserns(pid int) error {
	f, err := os.Open(fmt.Sprintf("/proc/%d/ns/user", pid))
	if err != nil {
		return err
	}
	defer f.Close()
	return unix.Dup3(int(f.Fd()), usernsFD, unix.O_CLOEXEC)
}

// reserveThreads leaves the Go runtime idle threads. It dies if it cannot make
// one, and a fork bomb takes every slot that the process limit has left.
func reserveThreads() {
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
