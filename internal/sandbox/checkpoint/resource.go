package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/progress"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// Resource takes a checkpoint before a run, and notes at its end what has changed.
type Resource struct {
	store.Base
	Project string `json:"project"`
	// Review is the directory of the review that the run works on, if any. The
	// checkpoint then gives that the files which the run started from.
	Review string   `json:"review,omitempty"`
	Masks  []string `json:"-"`
	// Logged are the repositories for which the run has a log of its writes.
	Logged []string `json:"-"`
	// OnFindings is called once the checkpoint is taken.
	OnFindings func(context.Context, *store.Run, Findings) error `json:"-"`

	// These are set in the caller.
	taken    *Checkpoint
	findings Findings
}

// Kind implements [store.Resource].
func (*Resource) Kind() string { return "checkpoint" }

// Prepare takes the checkpoint.
func (res *Resource) Prepare(ctx context.Context, r *store.Run) error {
	err := res.prepare(ctx, r)
	switch {
	case errors.Is(err, unix.ENOSPC), errors.Is(err, unix.EDQUOT):
		return fmt.Errorf("take a checkpoint of the project: %w\n"+
			"hint: make room in %s, or run without one: --no-undo", err, r.DataDir())
	case err != nil:
		return fmt.Errorf("take a checkpoint of the project: %w\nhint: mend that, or run without one: --no-undo", err)
	}
	return res.OnFindings(ctx, r, res.findings)
}

func (res *Resource) prepare(ctx context.Context, r *store.Run) error {
	s, err := open(r.DataDir(), res.Project)
	if err != nil {
		return err
	}
	defer s.Close()
	c := &Checkpoint{ID: r.ID(), Name: r.Name, For: ForRun, Masks: res.Masks, Review: res.Review, logged: res.Logged}
	if c.Review != "" {
		c.For = forReview
	}
	meter := progress.Start("taking a checkpoint of the project", r.Inform)
	found, err := s.begin(ctx, c, meter)
	meter.Stop()
	if err != nil {
		return err
	}
	res.taken, res.findings = c, found.findings
	if c.For == forReview {
		return nil
	}
	if large := found.missed[tooLarge]; len(large) > 0 {
		r.Warn(fmt.Sprintf("too large for the checkpoint, so undo cannot put it back: %s\n"+
			"hint: it keeps files of up to %s, and %s in all; have git ignore what is not needed, or use --review",
			summary(large), spec.Size(maxFile), spec.Size(maxTree)))
	}
	if closed := found.missed[unreadable]; len(closed) > 0 {
		r.Warn("not readable for the checkpoint, so undo cannot put it back: " + summary(closed))
	}
	return nil
}

func summary(paths []string) string {
	const most = 10
	slices.Sort(paths)
	text := strings.ReplaceAll(strings.Join(paths[:min(len(paths), most)], ", "), "\n", `\n`)
	if len(paths) > most {
		text += fmt.Sprintf(" and %d more", len(paths)-most)
	}
	return text
}

// Release notes what has changed. If that fails the checkpoint stays whole, and undo does it.
func (res *Resource) Release(r *store.Run, o store.Outcome) error {
	if !files.Exists(storeDir(r.DataDir(), res.Project)) {
		return nil
	}
	s, err := open(r.DataDir(), res.Project)
	if err == nil {
		defer s.Close()
		err = res.release(s, r, o)
	}
	if err != nil && !o.Aborted {
		r.Warn(fmt.Sprintf("what the run changed could not be noted: %v\n"+
			"hint: mend that; aisb-runtime undo %s still puts back what it deleted", err, r.Name))
	}
	return nil
}

func (res *Resource) release(s *Store, r *store.Run, o store.Outcome) error {
	// The caller and the monitor end a run as it ends. Any other process may come days later.
	isWitness := res.taken != nil || r.Kill != nil
	c, err := load(s.dir, r.ID())
	switch {
	case errors.Is(err, fs.ErrNotExist):
		if res.taken == nil { // the start did not get to the end of the checkpoint
			_ = s.collect(maxHistory) // or else a later collection does
		}
		return nil
	case err != nil:
		return err
	}
	defer s.Tidy()
	switch {
	case c.For == forReview:
		return nil
	case !c.IsOpen() && c.Late && isWitness:
		c.Late = false
		return s.save(c)
	case !c.IsOpen():
		return nil
	case res.taken != nil:
		c.top = res.taken.top
	}
	changes, err := s.finish(c, !isWitness)
	reportDeletions(r, s.withoutSwitched(c, withoutMoved(changes, findMoves(res.Project, c.Time, changes))))
	return err
}

func reportDeletions(r *store.Run, changes []Change) {
	say := r.Inform
	if r.Report == nil {
		say = r.Note
	}
	count, lost := deletions(changes)
	if len(lost) > 0 {
		say("deleted during the run, and not in its checkpoint: " + summary(lost))
	}
	switch {
	case count == 1:
		say("the run deleted 1 file; to put it back: aisb-runtime undo " + r.Name)
	case count > 1:
		say(fmt.Sprintf("the run deleted %d files; to put them back: aisb-runtime undo %s", count, r.Name))
	}
}
