package guard

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
)

// Resource guards a run's project. The job quotes git's configuration, which may
// hold credentials, so it is kept in the container's directory and not in the journal.
type Resource struct {
	Job      Job `json:"-"`
	prepared time.Time
}

func jobPath(r *store.Run) string { return filepath.Join(r.StateDir(), "guard.json") }

// Kind implements [store.Resource].
func (*Resource) Kind() string { return "guard" }

// Prepare notes the time: a file that the host wrote before now is the one that the sandbox will see.
func (res *Resource) Prepare(context.Context, *store.Run) error {
	res.prepared = time.Now()
	return nil
}

// Attach makes the guard's mounts, and leaves the job for the monitor.
func (res *Resource) Attach(_ context.Context, r *store.Run, pid int) error {
	job := res.Job
	job.Started = res.prepared.UnixNano()
	if err := job.mount(pid); err != nil {
		return fmt.Errorf("guard the project: %w", err)
	}
	return files.WriteJSON(jobPath(r), job)
}

func load(r *store.Run) (*Guard, error) {
	job, err := files.ReadJSON[Job](jobPath(r))
	return &Guard{Job: job, notify: r.Note, hooks: map[string][32]byte{}}, err
}

// Watch guards the project while the sandbox runs, and checks it a last time with what it has learnt.
func (*Resource) Watch(ctx context.Context, r *store.Run, pid int) error {
	g, err := load(r)
	if err != nil {
		return err
	}
	if err := g.Run(pid, ctx.Done()); err != nil {
		r.Kill(fmt.Errorf("the project could not be guarded: %w", err))
	}
	<-ctx.Done()
	return finish(r, g)
}

// Release checks the project a last time, unless the monitor has.
func (*Resource) Release(r *store.Run, _ store.Outcome) error {
	if !r.Exists() {
		return nil // the job went with the container's directory
	}
	g, err := load(r)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return finish(r, g)
}

func finish(r *store.Run, g *Guard) error {
	g.Finish()
	if !r.Exists() {
		return nil
	}
	return os.RemoveAll(jobPath(r))
}
