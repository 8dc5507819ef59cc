package guard

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/audit"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/repo"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
)

// Resource guards a run's project.
type Resource struct {
	store.Base
	Job Job `json:"job"`
}

// finishedPath is a file that says that the monitor has made the final check.
func finishedPath(r *store.Run) string { return filepath.Join(r.Scratch(), "guarded") }

// Kind implements [store.Resource].
func (*Resource) Kind() string { return "guard" }

// Attach makes the guard's mounts.
func (res *Resource) Attach(_ context.Context, _ *store.Run, pid int) error {
	if err := res.Job.mount(pid); err != nil {
		return fmt.Errorf("guard the project: %w", err)
	}
	return nil
}

func (res *Resource) guard(r *store.Run) *Guard {
	g := &Guard{Job: res.Job, notify: repo.Limit(r.Note)}
	if g.Audit != nil {
		g.auditor = audit.New(*g.Audit, r.Note)
	}
	return g
}

// Watch guards the project while the sandbox runs, and checks it a last time, since the caller may be stopped.
func (res *Resource) Watch(ctx context.Context, r *store.Run, pid int) error {
	g := res.guard(r)
	if err := g.Run(pid, ctx.Done()); err != nil {
		r.Kill(fmt.Errorf("the project could not be guarded: %w", err))
	}
	<-ctx.Done()
	g.Finish()
	_ = os.WriteFile(finishedPath(r), nil, 0o600) // without it, Release checks again
	return nil
}

// Release checks the project a last time, unless the monitor has.
func (res *Resource) Release(r *store.Run, _ store.Outcome) error {
	if !files.Exists(finishedPath(r)) {
		res.guard(r).Finish()
	}
	return nil
}
