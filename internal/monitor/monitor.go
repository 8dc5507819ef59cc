// Package monitor is the process that watches one container from outside its
// cgroup. It enforces the timeout, records which limits were met, holds the
// container's lease on the gate and notices when a foreground caller dies.
package monitor

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/files"
	"github.com/aisb-runtime/aisb-runtime/internal/helper"
	"github.com/aisb-runtime/aisb-runtime/internal/history"
)

// Grace is how long a container has between being asked to end and being killed.
const Grace = 2 * time.Second

// fifoName is a FIFO in the container's directory that the monitor alone reads.
// A byte on it says that the container has started; no reader, that the
// monitor is gone.
const fifoName = "monitor"

// Config tells a monitor what to watch.
type Config struct {
	ID      string
	Timeout time.Duration
	// Root is the state directory, and RunDir the container's history.
	Root, RunDir string
	// Owner is a file that a foreground caller keeps locked.
	Owner string
	// Cgroups are the paths of the container's cgroups, by controller.
	Cgroups map[string]string
}

// The monitor's extra files.
const (
	filePidfd = iota
	fileFIFO
	fileLease
)

// Start starts the monitor of the container whose first process is pid, and
// whose directory is dir. The monitor keeps lease open while the container lives.
func Start(c Config, dir string, pid int, lease *os.File) (*exec.Cmd, error) {
	fd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return nil, os.NewSyscallError("pidfd_open", err)
	}
	pidfd := os.NewFile(uintptr(fd), "pidfd")
	defer pidfd.Close()
	path := filepath.Join(dir, fifoName)
	if err := unix.Mkfifo(path, 0o600); err != nil {
		return nil, &os.PathError{Op: "mkfifo", Path: path, Err: err}
	}
	fifo, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer fifo.Close()

	cmd := &exec.Cmd{Args: []string{"monitor", c.ID}, ExtraFiles: []*os.File{filePidfd: pidfd, fileFIFO: fifo, fileLease: lease}}
	// Cleaning up after a dead caller needs the way to systemd, and runs hooks.
	for _, name := range []string{"XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS", "PATH"} {
		if value, ok := os.LookupEnv(name); ok {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	return cmd, helper.Start(cmd, c)
}

func dial(dir string) (*os.File, error) {
	return os.OpenFile(filepath.Join(dir, fifoName), os.O_WRONLY|unix.O_NONBLOCK, 0)
}

// WasStarted reports whether the container in dir ever had a monitor.
func WasStarted(dir string) bool { return files.Exists(filepath.Join(dir, fifoName)) }

// Begin starts the clock of the container in dir. It fails if no monitor is there.
func Begin(dir string) error {
	fifo, err := dial(dir)
	if err != nil {
		return errors.New("the container's monitor is gone, so its limits would go unwatched\nhint: delete the container and create it again")
	}
	defer fifo.Close()
	_, err = fifo.Write([]byte{0})
	return err
}

// Wait waits until the monitor of the stopped container in dir has let go of it.
func Wait(dir string) {
	if fifo, err := dial(dir); err == nil {
		files.Await(fifo, 10_000)
		fifo.Close()
	}
}

// Watch is the monitor. It returns when the container has ended, and reports
// whether that was because its caller died.
func Watch(c Config) (orphaned bool, err error) {
	pidfd, fifo, lease := helper.File(filePidfd, "pidfd"), helper.File(fileFIFO, "fifo"), helper.File(fileLease, "lease")
	defer fifo.Close()
	defer lease.Close()
	counters := watchCounters(c.Cgroups)

	exited := when(func() { files.Await(pidfd, -1) })
	started := when(func() { files.Await(fifo, -1) })
	var callerDied <-chan struct{}
	if c.Owner != "" {
		callerDied = when(func() { _, _ = files.Lock(c.Owner, unix.LOCK_SH) }) // no file is no caller either
	}
	run := history.Run{Dir: c.RunDir}
	pruned := when(func() { _ = run.Prune() }) // the next monitor tries again
	defer func() { <-pruned }()

	send := func(sig unix.Signal) { _ = unix.PidfdSendSignal(int(pidfd.Fd()), sig, nil, 0) } // it may have just exited
	var term, kill <-chan time.Time
	var outcome history.Outcome
	for {
		select {
		case <-started:
			if started = nil; c.Timeout > 0 {
				term = time.After(c.Timeout)
			}
		case <-term:
			// Recorded at once, so that it holds even if we are killed next.
			outcome.TimedOut = true
			err = run.SetOutcome(outcome)
			send(unix.SIGTERM)
			kill = time.After(Grace)
		case <-callerDied:
			callerDied, orphaned, kill = nil, true, time.After(0)
		case <-kill:
			send(unix.SIGKILL)
			thaw(c.Cgroups)
		case <-exited:
			outcome.OutOfMemory, outcome.ForksRefused = counters.read()
			if outcome != (history.Outcome{}) {
				err = run.SetOutcome(outcome)
			}
			if outcome.TimedOut {
				killAll(c.Cgroups)
			}
			// A sandbox's PID 1 may have seen its caller die before we did.
			return orphaned || IsOrphan(c.Owner), err
		}
	}
}

// IsOrphan reports whether owner is there, and the caller that locked it is not.
func IsOrphan(owner string) bool {
	f, err := files.Lock(owner, unix.LOCK_SH|unix.LOCK_NB)
	if err == nil {
		f.Close()
	}
	return err == nil
}

// when returns a channel that closes once wait has returned.
func when(wait func()) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		wait()
		close(done)
	}()
	return done
}
