// Package monitor is the process that watches one container from outside its
// cgroup. It enforces the timeout, records which limits were met, guards the
// project, holds the container's lease on the gate, and stands in for a caller
// that has detached or died.
package monitor

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/proc/reexec"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

// Verb is the first argument of a monitor.
const Verb = "monitor"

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
	// Record asks for the container's usage, and Concludes says that it has a
	// scratch directory.
	Record, Concludes bool

	// Dir is the container's directory, and Pid its first process.
	Dir string
	Pid int
}

// Files are what a monitor keeps open while the container lives. Only Lease must be set.
type Files struct {
	Lease, Workspace *os.File
	// Outputs are a detached sandbox's standard output and error, for its record.
	Outputs [2]*os.File
	Locks   []*os.File
}

// The monitor's files. The locks follow them.
const (
	filePidfd = iota
	fileFIFO
	fileLease
	fileWorkspace
	fileStdout
	fileStderr
)

// Start starts a monitor for a container that is yet to be made.
func Start(id string) (*reexec.Process, error) {
	cmd := &exec.Cmd{Args: []string{Verb, id}, Env: []string{"GOMAXPROCS=1"}}
	// Cleaning up after a dead caller needs the way to systemd, and runs hooks.
	for _, name := range []string{"XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS", "PATH"} {
		if value, ok := os.LookupEnv(name); ok {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	return reexec.Start(cmd)
}

// Assign gives a monitor its container. It returns a channel that closes when the
// monitor has let go of that, or has died.
func Assign(p *reexec.Process, c Config, held Files) (gone <-chan struct{}, err error) {
	fd, err := unix.PidfdOpen(c.Pid, 0)
	if err != nil {
		return nil, os.NewSyscallError("pidfd_open", err)
	}
	pidfd := os.NewFile(uintptr(fd), "pidfd")
	defer pidfd.Close()
	path := filepath.Join(c.Dir, fifoName)
	if err := unix.Mkfifo(path, 0o600); err != nil {
		return nil, &os.PathError{Op: "mkfifo", Path: path, Err: err}
	}
	fifo, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer fifo.Close()
	// Its exit would come later: closing an inotify instance takes 10 ms.
	ours, err := dial(c.Dir)
	if err != nil {
		return nil, err
	}
	gone = when(func() {
		files.Await(ours, -1)
		ours.Close()
	})
	return gone, reexec.Tell(p, c, append([]*os.File{
		filePidfd: pidfd, fileFIFO: fifo, fileLease: held.Lease,
		fileWorkspace: held.Workspace, fileStdout: held.Outputs[0], fileStderr: held.Outputs[1],
	}, held.Locks...)...)
}

func dial(dir string) (*os.File, error) {
	return os.OpenFile(filepath.Join(dir, fifoName), os.O_WRONLY|unix.O_NONBLOCK, 0)
}

// WasStarted reports whether the container in dir ever had a monitor.
func WasStarted(dir string) bool { return files.Exists(filepath.Join(dir, fifoName)) }

// IsThere reports whether the container in dir has a monitor now.
func IsThere(dir string) bool {
	fifo, err := dial(dir)
	fifo.Close()
	return err == nil
}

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

// IsOrphan reports whether owner is there, and the caller that locked it is not.
func IsOrphan(owner string) bool {
	locked, err := files.IsLocked(owner)
	return err == nil && !locked
}
