package launch

import (
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/opencontainers/runc/libcontainer"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/container/stdio"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/monitor"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/pid1"
)

// Process is a process that was started in a container.
type Process struct {
	// Pid is its pid on the host.
	Pid int
	// One of these is set, by who started it.
	inner  *libcontainer.Process
	forked *pid1.Forked
	// container is set for a container's first process.
	container *Container
	// deliver is set for an exec that libcontainer starts in a sandbox.
	deliver pid1.Deliver

	// These are set in the foreground.
	streams *stdio.Streams
	signals chan os.Signal
	stdout  stdoutWatch
	// wasSignalled says that it was passed a signal which asks it to end.
	wasSignalled bool
	// init is a socket to a sandbox's PID 1.
	init *os.File
	exit pid1.Exit
}

// Wait relays a foreground process's streams and signals until it ends, and
// returns its status as a shell would. Flush must follow.
func (p *Process) Wait() (status int, err error) {
	if err := p.streams.Attach(); err != nil {
		p.abort()
		return 0, err
	}
	exited := make(chan *pid1.Exit, 1)
	go func() { exited <- p.reap() }()
	// PID 1 drops the signals that come before it is ready for them.
	signals, reports := p.signals, p.reports()
	if reports != nil {
		signals = nil
	}
	var monitorGone <-chan struct{}
	if p.container != nil {
		monitorGone = p.container.monitor.Gone
	}
	var kill <-chan time.Time
	hungUp := p.streams.HungUp
	for {
		select {
		case exit := <-exited:
			if exit == nil {
				return 0, errors.New("lost track of the container's process")
			}
			if monitorGone != nil {
				<-monitorGone // it records the outcome first
			}
			p.exit = *exit
			return p.exit.Status, nil
		case report := <-reports:
			signals = p.signals
			if report == pid1.Suspended {
				p.streams.Suspend()
				p.signal(unix.SIGCONT)
			}
		case sig := <-signals:
			if sig == unix.SIGWINCH || sig == unix.SIGCONT {
				p.streams.Resume()
				if p.streams.HasTerminal() {
					continue // resizing the terminal signals the process
				}
			}
			if sig == unix.SIGINT {
				p.streams.NoteSIGINT()
			}
			p.signal(sig)
			if sig == unix.SIGINT || sig == unix.SIGTERM || sig == unix.SIGHUP || sig == unix.SIGQUIT {
				p.wasSignalled = true
			}
			if sig == unix.SIGHUP && kill == nil {
				kill = time.After(monitor.Grace)
			}
			if sig == unix.SIGTSTP { // having caught it, we can only stop by the other signal
				_ = unix.Kill(os.Getpid(), unix.SIGSTOP)
			}
		case <-hungUp:
			hungUp, kill = nil, time.After(monitor.Grace)
			p.signal(unix.SIGHUP)
		case <-kill:
			p.signal(unix.SIGKILL)
		case <-monitorGone:
			// Either the container has ended, or nothing enforces its timeout.
			monitorGone = nil
			if !p.container.HasStopped() {
				p.container.Run.Warn("the monitor has died, so the container was ended")
			}
			p.signal(unix.SIGKILL)
		}
	}
}

// interrupt returns the Ctrl-C that has ended the process, if one has.
func (p *Process) interrupt() stdio.Interrupt {
	if p.exit.Status != 128+int(unix.SIGINT) {
		return stdio.NoInterrupt
	}
	return p.streams.Interrupt()
}

// Flush writes the last output of a process that has ended. That can take as
// long as the reader likes, so signals end the runtime again.
func (p *Process) Flush() error {
	signal.Stop(p.signals)
	return p.streams.Close()
}

// interrupted returns the status for a signal that came before the start and
// would have ended the process, or 0.
func (p *Process) interrupted() int {
	for len(p.signals) > 0 {
		sig := (<-p.signals).(unix.Signal)
		if sig != unix.SIGWINCH && sig != unix.SIGCONT && sig != unix.SIGTSTP {
			return 128 + int(sig)
		}
	}
	return 0
}

// reports returns what a sandbox's PID 1 says, or nil if there is none.
func (p *Process) reports() <-chan byte {
	if p.init == nil {
		return nil
	}
	reports := make(chan byte)
	go func() {
		var report [1]byte
		for n, _ := p.init.Read(report[:]); n > 0; n, _ = p.init.Read(report[:]) {
			reports <- report[0]
		}
	}()
	return reports
}

// reap waits for the process to end. It returns nil if that cannot be done.
func (p *Process) reap() *pid1.Exit {
	if p.forked != nil {
		return new(p.forked.Wait())
	}
	state, _ := p.inner.Wait() // a failing status is no error of ours
	if state == nil {
		return nil
	}
	return new(pid1.NewExit(state.Sys().(syscall.WaitStatus), state.SysUsage().(*syscall.Rusage)))
}

// signal signals the process, which may have just exited. In a sandbox an exec's whole job gets
// what a terminal would send, as PID 1 sees to for the first command.
func (p *Process) signal(sig os.Signal) {
	isForOne := sig == unix.SIGUSR1 || sig == unix.SIGUSR2 || sig == unix.SIGALRM
	switch {
	case p.forked != nil:
		p.forked.Signal(sig.(unix.Signal), !isForOne)
	case p.deliver == nil || isForOne || p.Pid == 0 || unix.Kill(-p.Pid, sig.(unix.Signal)) != nil:
		_ = p.inner.Signal(sig)
	}
}

// abort ends a process that will not be waited for.
func (p *Process) abort() {
	p.signal(unix.SIGKILL)
	p.reap()
	if p.streams != nil {
		p.streams.Close()
	}
}
