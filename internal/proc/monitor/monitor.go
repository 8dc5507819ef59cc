// Package monitor is the process that watches one container from outside its
// cgroup. It enforces the timeout, records which limits were met, runs the
// watches of the run's resources, and ends a run whose caller has detached or died.
//
// This file is the caller's side, and serve.go the monitor's.
package monitor

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/proc/confine"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/reexec"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
)

// Verb is the first argument of a monitor.
const Verb = "monitor"

// Grace is how long a container has between being asked to end and being killed.
const Grace = 2 * time.Second

// The monitor alone reads a FIFO in the container's directory. A byte on it says
// that the container has started; no reader, that the monitor has let go or died.
// It has the second name until every resource is attached.
const fifoName, pendingName = "monitor", "monitor.pending"

// Job tells a monitor what to watch.
type Job struct {
	// RunDir is the history of the run, and Pid its container's first process.
	RunDir  string
	Pid     int
	Timeout time.Duration
	// Cgroups are the paths of the container's cgroups, by controller.
	Cgroups map[string]string
	// ParentKills is the parent cgroup's count from before the start. By the time that
	// the monitor looks, the container may have ended.
	ParentKills uint64
	// Usage asks for what the container used to be part of its outcome.
	Usage bool
	// Detached says that no caller will wait for the container's end.
	Detached bool
}

// The files that come with a job.
const (
	filePidfd = iota
	fileFIFO
	fileOwner
)

// attached follows the job for each resource, with the files that were passed.
type attached struct {
	// Resource is an index in the journal.
	Resource int
	Files    []string
}

// Monitor is a monitor, as its caller sees it.
type Monitor struct {
	// Gone closes when the monitor has let go of the container, or has died.
	Gone <-chan struct{}

	run     *store.Run
	early   reexec.Early
	process *reexec.Process
	pidfd   *os.File
}

// New returns the monitor of a run. It has no process yet, unless it is given one from [Inherit].
func New(run *store.Run, early reexec.Early) *Monitor { return &Monitor{run: run, early: early} }

// Boot starts the process in the background, since booting takes it a while.
func (m *Monitor) Boot() {
	if m.early == nil {
		m.early = reexec.StartEarly(func() (*reexec.Process, error) { return reexec.Start(command(m.run.Name)) })
	}
}

func command(name string) *exec.Cmd {
	cmd := &exec.Cmd{Args: []string{Verb, name}, Env: []string{"GOMAXPROCS=1"}}
	// Cleaning up after a dead caller needs the way to systemd, and runs hooks.
	// Ending a run needs the caller's checkpoints, and the rules of its git.
	for _, name := range []string{
		"XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS", confine.OuterUID, "PATH", "HOME", "XDG_DATA_HOME",
		"XDG_CONFIG_HOME",
	} {
		if value, ok := os.LookupEnv(name); ok {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	return cmd
}

// BootAhead starts the process for a caller that is about to exec, and returns a descriptor for [Inherit].
func BootAhead(name string) (fd int, err error) { return reexec.StartAhead(command(name)) }

// Inherit returns the process that [BootAhead] started.
func Inherit(fd int) reexec.Early {
	p := reexec.Inherit(Verb, fd)
	return func() (*reexec.Process, error) { return p, nil }
}

// Assign gives the monitor its container. The caller keeps the file at ownerPath
// locked, and removes it if the container is to outlive the caller.
func (m *Monitor) Assign(job Job, ownerPath string) (err error) {
	m.Boot()
	if m.process, err = m.early(); err != nil {
		return err
	}
	if m.pidfd, err = files.Pidfd(job.Pid); err != nil {
		return err
	}
	owner, err := os.Open(ownerPath)
	if err != nil {
		return err
	}
	defer owner.Close()
	path := filepath.Join(m.run.StateDir(), pendingName)
	if err := unix.Mkfifo(path, 0o600); err != nil {
		return &os.PathError{Op: "mkfifo", Path: path, Err: err}
	}
	fifo, err := os.OpenFile(path, os.O_RDWR|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer fifo.Close()
	// Its exit would come later: closing an inotify instance takes 10 ms.
	ours, err := dial(m.run.StateDir(), pendingName)
	if err != nil {
		return err
	}
	m.Gone = when(func() {
		<-files.Ready(ours)
		ours.Close()
	})
	return reexec.Send(m.process, job, []*os.File{filePidfd: m.pidfd, fileFIFO: fifo, fileOwner: owner}...)
}

// Attached hands over the files that were passed so far, and starts the watch of
// the run's nth resource if it has one.
func (m *Monitor) Attached(n int) error {
	message := attached{Resource: n}
	var passed []*os.File
	for name, f := range m.run.TakeAll() {
		defer f.Close()
		message.Files, passed = append(message.Files, name), append(passed, f)
	}
	if _, watches := m.run.Resources()[n].(store.Watcher); !watches && len(passed) == 0 {
		return nil
	}
	return reexec.Send(m.process, message, passed...)
}

// Commit says that every resource is attached, so that the container may start.
func (m *Monitor) Commit() error {
	dir := m.run.StateDir()
	return os.Rename(filepath.Join(dir, pendingName), filepath.Join(dir, fifoName))
}

// StartWatchdog starts a process that kills the container if the monitor dies.
// A caller that waits for the container does that itself.
func (m *Monitor) StartWatchdog() error {
	fifo, err := dial(m.run.StateDir(), pendingName)
	if err != nil {
		return ErrGone
	}
	defer fifo.Close()
	p, err := reexec.Start(&exec.Cmd{
		Args: []string{"watchdog", m.run.Name}, Env: []string{confine.WatchdogEnv}, ExtraFiles: []*os.File{fifo, m.pidfd},
	})
	if err == nil {
		p.Close()
	}
	return err
}

// Close tells the monitor that nothing more will come. One that has no job exits.
func (m *Monitor) Close() {
	m.early.Dismiss()
	m.pidfd.Close()
}

func dial(dir, name string) (*os.File, error) {
	return os.OpenFile(filepath.Join(dir, name), os.O_WRONLY|unix.O_NONBLOCK, 0)
}

// ErrGone refuses to start a container whose monitor has died.
var ErrGone = errors.New("the container's monitor is gone, so its limits would go unwatched\n" +
	"hint: delete the container and create it again")

// WasCommitted reports whether the container in dir was ever whole.
func WasCommitted(dir string) bool { return files.Exists(filepath.Join(dir, fifoName)) }

// IsThere reports whether the container in dir is whole and has a monitor now.
func IsThere(dir string) bool {
	fifo, err := dial(dir, fifoName)
	fifo.Close()
	return err == nil
}

// Begin starts the clock of the container in dir. It fails unless the container is whole and has a monitor.
func Begin(dir string) error {
	fifo, err := dial(dir, fifoName)
	if err != nil {
		return ErrGone
	}
	defer fifo.Close()
	_, err = fifo.Write([]byte{0})
	return err
}

// Wait waits a while for the monitor of the stopped container in dir to let go of it.
func Wait(dir string) { wait(dir, 10_000) }

// WaitForever waits for the monitor of the container in dir to let go of it.
func WaitForever(dir string) { wait(dir, -1) }

func wait(dir string, milliseconds int) {
	for _, name := range []string{pendingName, fifoName} {
		if fifo, err := dial(dir, name); err == nil {
			files.Await(fifo, milliseconds)
			fifo.Close()
		}
	}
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
