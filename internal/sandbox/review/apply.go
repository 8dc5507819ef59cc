package review

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/checkpoint"
)

// Applied is the result of [Review.Apply].
type Applied struct {
	Made, Remaining []Change
	// Refused were not made, and stay in the review.
	Refused []checkpoint.Refusal
	// Checkpoint is the name by which it can be undone, if any. It lacks the paths in Unkept.
	Checkpoint string
	Unkept     []string

	kept *checkpoint.Checkpoint
}

// Apply makes the chosen changes in the project. The layer is left alone until they
// are on disk, and each step is atomic, so an apply that is interrupted can be run again.
func (r *Review) Apply(chosen []Change, noUndo bool) (a Applied, err error) {
	r.makeRoom()
	lock, err := checkpoint.Lock(r.Project())
	if err != nil {
		return a, err
	}
	defer lock.Close()
	if !noUndo && !r.NoUndo && len(chosen) > 0 {
		if err := r.keep(chosen, &a); err != nil {
			return a, fmt.Errorf("nothing was applied, for want of a checkpoint: %w\n"+
				"hint: mend that, or apply without one: --no-undo", err)
		}
	}
	// A commit that comes without its files must not be taken for one that the host has merged.
	if r.Branched != "" && slices.ContainsFunc(chosen, Change.IsHistory) {
		r.Branched = ""
		if err := r.save(); err != nil {
			return a, err
		}
	}
	// Git comes first, since it may refuse.
	err = r.returnGit(without(chosen, isWorktreeRemoval))
	if a.kept != nil {
		err = errors.Join(err, checkpoint.Amend(a.kept, r.added()))
	}
	if err != nil {
		return a, fmt.Errorf("%w\nhint: nothing is lost; mend that, and run review apply again", err)
	}
	a.Made = only(chosen, isGitChange)
	if err := r.make(without(chosen, isGitChange), &a); err != nil {
		return a, fmt.Errorf("apply %w\nhint: nothing is lost; mend that, and run review apply again", err)
	}
	if len(a.Refused) > 0 { // a worktree may still have files
		a.Made = without(a.Made, isWorktreeRemoval)
	} else if err := r.returnGit(only(chosen, isWorktreeRemoval)); err != nil {
		return a, err
	}
	a.Remaining, err = r.prune()
	return a, err
}

func without(changes []Change, matches func(Change) bool) []Change {
	return slices.DeleteFunc(slices.Clone(changes), matches)
}

func only(changes []Change, matches func(Change) bool) []Change {
	return without(changes, func(c Change) bool { return !matches(c) })
}

// keep takes a checkpoint of the files and refs that are about to change.
func (r *Review) keep(chosen []Change, a *Applied) error {
	edits, err := edits(without(chosen, r.isInHostsGit))
	if err != nil {
		return err
	}
	store, err := checkpoint.Open(r.Project())
	if err != nil {
		return err
	}
	defer store.Close()
	defer store.Tidy()
	git, err := expectGit(store, chosen)
	if err != nil {
		return err
	}
	c := checkpoint.New(checkpoint.ForApply)
	a.Checkpoint, a.kept = c.Name, c
	a.Unkept, err = store.Keep(c, edits, git)
	return err
}

// isInHostsGit is false in a repository that the sandbox made, whose files are like any other.
func (r *Review) isInHostsGit(c Change) bool { return isGitChange(c) || c.inGit && !r.HasHeld() }

func (r *Review) make(chosen []Change, a *Applied) error {
	for _, top := range slices.Backward(r.Trees) {
		own := only(chosen, func(c Change) bool { return c.host.root.Name() == top })
		edits, err := edits(own)
		if err != nil {
			return err
		}
		checkpoint.RemoveStaged(top, r.paths[top])
		refused, err := checkpoint.Make(top, edits)
		if err != nil {
			return err
		}
		isRefused := map[string]bool{}
		for _, refusal := range refused {
			isRefused[refusal.Path] = true
		}
		a.Refused = append(a.Refused, refused...)
		a.Made = append(a.Made, slices.DeleteFunc(own, func(c Change) bool { return isRefused[c.host.path] })...)
	}
	slices.SortFunc(a.Made, func(a, b Change) int { return strings.Compare(a.abs, b.abs) })
	for _, c := range a.Made {
		if !isGitChange(c) && (c.layer.Kind == File || c.layer.Kind == Link) {
			// Any later difference on the host is the host's own edit.
			r.base[files.Name{Path: c.abs}], _ = c.layer.whole() // it has been read
		}
	}
	return nil
}

// edits returns the changes as edits to the very files that were compared.
func edits(changes []Change) ([]checkpoint.Edit, error) {
	edits := make([]checkpoint.Edit, len(changes))
	for i, c := range changes {
		before, hostErr := c.host.exact()
		after, layerErr := c.result.exact()
		if safefs.IsAbsent(hostErr) { // it has just gone, so the edit will be refused
			hostErr = nil
		}
		if err := errors.Join(hostErr, layerErr); err != nil {
			return nil, fmt.Errorf("%s: %w", c.Path, err)
		}
		if c.result.Kind == "" {
			after = checkpoint.State{}
		}
		edits[i] = checkpoint.Edit{Content: c.result.open}
		// A repository stays whole throughout if objects come before the refs to them.
		edits[i].Last = c.inGit && !strings.Contains(c.abs, "/objects/")
		edits[i].Path, edits[i].Before, edits[i].After = c.host.path, before, after
	}
	return edits, nil
}

// exact returns a file's state as an edit takes it.
func (f *file) exact() (s checkpoint.State, err error) {
	s = checkpoint.StateOf(f.info)
	if f.Kind == File && !f.isIndex {
		s.Kind, s.Mode, s.Size = checkpoint.File, uint32(f.Mode), f.Size
	}
	switch {
	case f.isIndex:
		err = f.read(func(r io.Reader) (err error) {
			s.Sum, _, err = checkpoint.SumOf(r)
			return err
		})
	case s.HasContent():
		if _, err = f.whole(); err == nil {
			err = s.Sum.UnmarshalText([]byte(f.Sum))
		}
	}
	return s, err
}
