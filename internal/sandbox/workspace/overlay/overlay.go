// Package overlay is the workspace of --review: the project, under a layer that takes every write.
package overlay

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/moby/sys/mountinfo"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/repo"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/review"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/workspace"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// passedLock is the file that the monitor holds, so that the review stays in use without the caller.
const passedLock = "review lock"

// Workspace is one run's work on a review, which outlives the run if it holds a change.
type Workspace struct {
	// Dir is the review's directory.
	Dir string `json:"dir"`

	run review.Run
	// chosen is set by the plan, and review from Prepare to Release, in the caller.
	chosen, review *review.Review
}

// Kind implements [store.Resource].
func (*Workspace) Kind() string { return "review" }

// Suits implements [workspace.Workspace].
func (*Workspace) Suits(p spec.Policy) bool { return p.Review }

// Shape chooses the review to work on.
func (w *Workspace) Shape(r workspace.Request) (workspace.Shape, error) {
	shape, err := workspace.Project(r.Policy)
	if err != nil {
		return workspace.Shape{}, err
	}
	chosen, err := review.Choose(shape.Dir, r.Run.Name, r.Named, !r.DryRun)
	if err != nil {
		return workspace.Shape{}, err
	}
	w.Dir, w.chosen = chosen.Dir(), chosen
	w.run = review.Run{ID: r.Run.Name, Disk: r.Policy.Limits.Disk, Masks: r.Policy.Masks, User: r.User}
	if !r.Policy.NoUndo {
		w.run.Checkpoint = r.Run.ID()
	}
	shape.Layer, shape.Merged, shape.Review = chosen.Layer, chosen.Merged(), w.Dir
	w.run.OnHost = shape.Merged != ""
	if chosen.HasHeld() {
		shape.Held = chosen.HeldDir
	}
	return shape, nil
}

// Complete refuses a tree with a mount in it, which an overlay would not show.
func (w *Workspace) Complete(l workspace.Layout) error {
	w.run.Trees, w.run.Protected = l.Trees, l.Protected
	// Renaming a directory would take a masked file or a host's git directory out from under its cover.
	isNested := func(r repo.Repository) bool {
		return files.Within(r.Path, l.Trees[0]) && filepath.Dir(r.Path) != l.Trees[0]
	}
	w.run.Renames = len(l.Foreign) == 0 && !slices.ContainsFunc(l.Git.Repositories, isNested)
	if w.chosen.HasHeld() {
		w.run.Git = &review.Git{Context: l.Git.Context, Repositories: l.Git.Repositories}
	}
	mounts, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) {
		holds := func(top string) bool { return m.Mountpoint != top && files.Within(m.Mountpoint, top) }
		within := slices.ContainsFunc(l.Trees, holds)
		return !within, within
	})
	if len(mounts) > 0 {
		return fmt.Errorf("review needs a project that is on one mount, and %s is another\n"+
			"hint: unmount it, or work on a copy with --temp --from DIR", mounts[0].Mountpoint)
	}
	return err
}

// Prepare takes the review, and makes it if it is new.
func (w *Workspace) Prepare(_ context.Context, r *store.Run) error {
	taken := w.chosen
	earlier, err := taken.Enter(w.run)
	if err != nil {
		taken.Close()
		return err
	}
	w.review = taken
	if !host.Privileged() && host.HasOtherGroup(taken.Project()) { // which an ordinary user's overlay cannot map
		r.Warn("the project's group is not your primary one, so under review a write to its files fails with EOVERFLOW\n" +
			"hint: start the sandbox from a shell of that group: newgrp GROUP")
	}
	if earlier > 0 {
		r.Inform(fmt.Sprintf("continuing the review %s, which holds %s", taken.ID(), review.Count(earlier)))
	}
	return r.Share(passedLock, taken.Lock())
}

// Attach implements [store.Resource].
func (w *Workspace) Attach(context.Context, *store.Run, int) error {
	w.review.Unmount()
	return w.review.Begin()
}

// Release lets go of the review, and says what it holds. What fails here, the next command on the review does.
func (w *Workspace) Release(r *store.Run, _ store.Outcome) error {
	r.Take(passedLock).Close()
	if w.review == nil {
		review.At(w.Dir).Recover()
		return nil
	}
	taken := w.review
	w.review = nil
	id := taken.ID()
	changes, err := taken.Leave()
	for _, notice := range taken.Notices {
		r.Warn(notice)
	}
	switch {
	case err != nil:
		r.Inform("the changes are held for review, and could not be counted: " + err.Error())
	case len(changes) > 0:
		r.Inform("the review holds " + review.Count(len(changes)))
	default:
		return nil
	}
	r.Inform("hint: aisb-runtime review diff " + id + ", then review apply or review discard")
	return nil
}
