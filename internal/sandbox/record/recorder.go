package record

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/proc/pid1"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// passedWorkspace is the name under which the monitor is passed the workspace.
const passedWorkspace = "record workspace"

var streamNames = []string{"stdout", "stderr"}

// Recorder is the resource that drafts a run's record in its scratch directory, and publishes it.
type Recorder struct {
	Start Start `json:"-"`
	// workspace may be a mount that only this file keeps once the sandbox is gone.
	workspace *os.File
}

// DraftOf returns the draft of a run's record.
func DraftOf(r *store.Run) Draft { return Draft{Dir: filepath.Join(r.Scratch(), "record")} }

// ExitFile returns the file in which a run's [pid1.Exit] is to be left.
func ExitFile(r *store.Run) string {
	if r.Version == 1 {
		return filepath.Join(r.Scratch(), "exit.json")
	}
	return filepath.Join(r.Dir, "exit.json")
}

// Kind implements [store.Resource].
func (*Recorder) Kind() string { return "record" }

// Prepare refuses a record that could not be published, and makes its draft.
func (rec *Recorder) Prepare(_ context.Context, r *store.Run) error {
	if err := Check(rec.Start.Manifest.Policy.Record); err != nil {
		return err
	}
	return DraftOf(r).Make()
}

// Attach notes what the workspace holds at the start.
func (rec *Recorder) Attach(_ context.Context, r *store.Run, pid int) (err error) {
	var root *os.Root
	if rec.Start.Manifest.Door == spec.DoorSandbox && rec.Start.InLayer == "" {
		if rec.workspace, err = os.Open(rec.Start.workspaceOf(pid)); err != nil {
			return err
		}
		if err := r.Share(passedWorkspace, rec.workspace); err != nil {
			return err
		}
		if root, err = safefs.RootOf(rec.workspace); err != nil {
			return err
		}
		defer root.Close()
	}
	if err := DraftOf(r).Begin(rec.Start, root); err != nil {
		return fmt.Errorf("begin the record: %w", err)
	}
	return nil
}

// workspaceOf returns a path to the workspace of a sandbox whose command has not begun.
func (s Start) workspaceOf(pid int) string { return fmt.Sprintf("/proc/%d/root%s", pid, s.Inside) }

// Watch holds on to the workspace, in case it is the monitor that ends the run.
func (rec *Recorder) Watch(_ context.Context, r *store.Run, _ int) error {
	rec.workspace = r.Take(passedWorkspace)
	return nil
}

// Release publishes the record, unless the command never ran.
func (rec *Recorder) Release(r *store.Run, o store.Outcome) error {
	defer rec.workspace.Close()
	if o.Aborted {
		return nil
	}
	var root *os.Root
	if rec.workspace != nil {
		root, _ = safefs.RootOf(rec.workspace) // without it, the record says so
		if root != nil {
			defer root.Close()
		}
	}
	draft := DraftOf(r)
	notices, err := draft.Finish(EndingOf(r, o), r.GateLog(), root)
	for _, notice := range notices {
		r.Note(notice)
	}
	if err == nil {
		return nil
	}
	err = fmt.Errorf("%w: %w", ErrNotPublished, err)
	if kept := filepath.Join(r.Dir, "record"); draft.Rescue(kept) == nil {
		return fmt.Errorf("%w\nhint: what there is of it is in %s", err, kept)
	}
	return err
}

// ErrNotPublished says that a run has no record where one was asked for.
var ErrNotPublished = errors.New("the record was not published")

// EndingOf returns how a run ended whose processes are gone.
func EndingOf(r *store.Run, o store.Outcome) Ending {
	var exit *pid1.Exit
	if left, err := files.ReadJSON[pid1.Exit](ExitFile(r)); err == nil {
		exit = &left
	}
	if r.WasKilled() { // whatever ran out of memory before that did not end it
		o.OutOfMemory = 0
	}
	return ending(o, exit, time.Now().UTC())
}

// CauseOf returns why a process ended that was waited for.
func CauseOf(o store.Outcome, exit pid1.Exit) Cause { return ending(o, &exit, time.Time{}).Cause }

// ending combines what the monitor saw with what PID 1 did. A process that was killed left no word.
func ending(o store.Outcome, exit *pid1.Exit, now time.Time) Ending {
	const killed = 128 + int(unix.SIGKILL)
	e := Ending{Ended: cmp.Or(o.Ended, now), ExitStatus: killed, Cause: Killed}
	if exit != nil {
		e.ExitStatus, e.Cause = exit.Status, Exited
		e.PeakMemory, e.CPUSeconds, e.UsageFrom = exit.MaxRSS, exit.CPU.Seconds(), "rusage"
		if exit.Signalled {
			e.Cause = Signalled
		}
	}
	switch {
	case o.TimedOut:
		e.ExitStatus, e.Cause = store.StatusTimedOut, TimedOut
	case o.OutOfMemory > 0 && e.ExitStatus == killed && e.Cause != Exited:
		e.Cause = OutOfMemory
	}
	if o.PeakMemory > 0 {
		e.PeakMemory, e.CPUSeconds, e.UsageFrom = o.PeakMemory, max(o.CPU.Seconds(), e.CPUSeconds), "cgroup"
	}
	return e
}
