// Package scratch is a run's directory on disk, for a temporary workspace and a
// record in the making. Whoever sees the run end concludes it: a foreground
// caller, which holds its lock all along, or else the monitor, or delete. After
// a reboot it falls to the next run.
package scratch

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/proc/pid1"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/record"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
)

// Dir is a run's directory, locked.
type Dir struct {
	run  store.Run
	lock *os.File
}

// Path returns the directory of the run whose history is in runDir.
func Path(runDir string) string {
	return filepath.Join(runDir, "../../scratch", filepath.Base(runDir))
}

// Disk returns where in a directory a file system may be mounted for a moment.
func Disk(dir string) string { return filepath.Join(dir, "disk") }

// Make makes a run's directory.
func Make(run store.Run) (*Dir, error) {
	if err := Conclude(run, nil); err != nil { // an earlier run of that name
		return nil, err
	}
	if err := os.MkdirAll(Path(run.Dir), 0o700); err != nil {
		return nil, err
	}
	return take(run, unix.LOCK_EX)
}

// take returns nil if the directory has been concluded.
func take(run store.Run, how int) (*Dir, error) {
	lock, err := files.Lock(Path(run.Dir), how)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if !files.IsAt(lock, lock.Name()) {
		return nil, lock.Close()
	}
	return &Dir{run, lock}, nil
}

// Draft returns the record of the run whose history is in runDir.
func Draft(runDir string) record.Draft {
	return record.Draft{Dir: filepath.Join(Path(runDir), "record")}
}

// ExitFile returns the file in which a run's [pid1.Exit] is left.
func ExitFile(runDir string) string { return filepath.Join(Path(runDir), "exit.json") }

// Conclude is [Dir.Conclude] for whoever does not hold the directory.
func Conclude(run store.Run, workspace *os.File) error {
	d, err := take(run, unix.LOCK_EX)
	if d == nil {
		return err
	}
	return d.Conclude(workspace)
}

// Conclude publishes the run's record, if it has one, and removes the directory.
// The run's processes must be gone. workspace may be nil.
func (d *Dir) Conclude(workspace *os.File) error {
	var root *os.Root
	if workspace != nil {
		if root, _ = safefs.RootOf(workspace); root != nil { // without it, the record says so
			defer root.Close()
		}
	}
	draft := Draft(d.run.Dir)
	notices, err := draft.Finish(d.ending(), d.run.GateLog(), root)
	if kept := filepath.Join(d.run.Dir, "record"); err != nil {
		if err = fmt.Errorf("the record was not published: %w", err); draft.Rescue(kept) == nil {
			err = fmt.Errorf("%w\nhint: what there is of it is in %s", err, kept)
		}
	}
	for _, notice := range notices {
		d.run.Note(notice)
	}
	return errors.Join(err, d.Remove())
}

// Remove removes the directory, and publishes nothing.
func (d *Dir) Remove() error {
	defer d.Close()
	files.Unmount(Disk(d.lock.Name()))
	return safefs.RemoveAll(d.lock.Name())
}

// Close leaves the directory to others.
func (d *Dir) Close() { d.lock.Close() }

func (d *Dir) ending() record.Ending {
	outcome, _ := d.run.Outcome() // a monitor that was killed left none
	exit, err := files.ReadJSON[pid1.Exit](ExitFile(d.run.Dir))
	e := record.Ending{Ended: cmp.Or(outcome.Ended, time.Now().UTC()), ExitStatus: exit.Status, Cause: record.Exited}
	if err != nil {
		e.ExitStatus, e.Cause = 128+int(unix.SIGKILL), record.Killed
	} else if exit.Signalled {
		e.Cause = record.Signalled
	}
	switch {
	case outcome.TimedOut:
		e.ExitStatus, e.Cause = store.StatusTimedOut, record.TimedOut
	case outcome.OutOfMemory > 0 && e.ExitStatus == 128+int(unix.SIGKILL):
		e.Cause = record.OutOfMemory
	}
	switch {
	case outcome.PeakMemory > 0:
		e.PeakMemory, e.CPUSeconds, e.UsageFrom = outcome.PeakMemory, max(outcome.CPU, exit.CPU).Seconds(), "cgroup"
	case err == nil:
		e.PeakMemory, e.CPUSeconds, e.UsageFrom = exit.MaxRSS, exit.CPU.Seconds(), "rusage"
	}
	return e
}

// Stale returns the runs beside the one in runDir that have a directory and no container.
func Stale(runDir string) (runs []store.Run) {
	entries, _ := os.ReadDir(filepath.Dir(Path(runDir))) // none yet is no error
	for _, entry := range entries {
		if run := store.Load(filepath.Join(filepath.Dir(runDir), entry.Name())); !run.Exists() {
			runs = append(runs, run)
		}
	}
	return runs
}

// Sweep concludes what is [Stale].
func Sweep(runDir string) {
	for _, run := range Stale(runDir) {
		// A new run may have taken the name before we had the lock.
		if d, _ := take(run, unix.LOCK_EX|unix.LOCK_NB); d != nil && store.Load(run.Dir).Exists() {
			d.Close()
		} else if d != nil {
			_ = d.Conclude(nil) // the next run tries again
		}
	}
}
