package workspace

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/moby/sys/mountinfo"
	"github.com/sirupsen/logrus"

	"github.com/aisb-runtime/aisb-runtime/internal/gitdir"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/guard"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/review"
)

func (w *Workspace) checkProject() error {
	if w.Policy.Temp {
		return w.checkFrom()
	}
	const hint = "\nhint: change to the project's own directory first"
	project := w.Layout.Dir
	for _, home := range w.homes() {
		if files.Within(files.Real(home), project) {
			return fmt.Errorf("the project %s is refused: it is or holds the home directory %s"+hint, project, home)
		}
	}
	if err := checkDestination(project); err != nil {
		return fmt.Errorf("the project %s is refused: %w"+hint, project, err)
	}
	for _, dir := range w.private() {
		if files.Within(dir, project) || files.Within(project, dir) {
			return fmt.Errorf("the project %s is refused: it overlaps this runtime's own data in %s"+hint+"; or move the data with --root or XDG_DATA_HOME", project, dir)
		}
	}
	return nil
}

// showProject shows the project, and its git directory if that lies elsewhere.
func (w *Workspace) showProject() (err error) {
	if w.Policy.Temp {
		return nil
	}
	project := w.Layout.Dir
	w.repository, w.trees = gitdir.Find(project), []string{project}
	if outside := w.repository.Outside; outside != "" && checkDestination(outside) == nil {
		w.trees = append(w.trees, outside)
	}
	if dir := w.repository.Unshown; dir != "" && !w.shows(dir) {
		w.Warnings = append(w.Warnings, "git will not work in the sandbox: .git leads to "+dir+", which does not point back at this project\n"+
			"hint: run git worktree repair, or show it with --mount")
	}
	if w.Policy.Review {
		if err := checkSingleMount(w.trees); err != nil {
			return err
		}
		if w.review, err = review.Choose(project, w.ID, w.Named); err != nil {
			return err
		}
		if w.Policy.Limits.Disk != 0 {
			w.Staging = append(w.Staging, filepath.Dir(w.review.Layer(0)))
		}
	} else {
		w.OnHost = project
	}
	for n, top := range w.trees {
		if err := w.bind(top, top, true); err != nil {
			return err
		}
		if w.review != nil {
			w.Layout.Binds[len(w.Layout.Binds)-1].Layer = w.review.Layer(n)
		}
	}
	return nil
}

// checkSingleMount refuses a tree with a mount in it, which an overlay would not show.
func checkSingleMount(trees []string) error {
	mounts, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) {
		within := slices.ContainsFunc(trees, func(top string) bool { return m.Mountpoint != top && files.Within(m.Mountpoint, top) })
		return !within, within
	})
	if len(mounts) > 0 {
		return fmt.Errorf("review needs a project that is on one mount, and %s is another\nhint: unmount it, or work on a copy with --temp --from DIR", mounts[0].Mountpoint)
	}
	return err
}

// guardProject plans what keeps the host's git safe, and the masks in place.
func (w *Workspace) guardProject() error {
	if w.Policy.Temp {
		w.Guard = guard.Job{Project: w.Policy.From}
		return w.checkMasks()
	}
	w.Guard = guard.Job{Project: w.Layout.Dir, Masks: w.Policy.Masks, Trees: w.trees}
	job := &w.Guard
	job.Watch(w.repository)
	if w.review != nil {
		// Nothing is written, so it is apply that must leave these alone.
		for _, f := range job.Fixed {
			if f.Kind != guard.Pinned {
				w.heldBack = append(w.heldBack, f.Path)
			}
		}
		*job = guard.Job{Project: job.Project, Masks: job.Masks}
	}
	for _, mask := range job.Masks {
		for _, path := range job.Matches(mask) {
			job.Pin(filepath.Dir(path)) // or it could be moved to where the next run's mask misses it
		}
	}
	job.Unguarded = w.private() // the home is in there
	for _, b := range slices.Clone(w.Layout.Binds) {
		if b.Writable && !slices.ContainsFunc(w.trees, func(top string) bool { return files.Within(b.Source, top) || files.Within(top, b.Source) }) {
			job.Unguarded = append(job.Unguarded, b.Source)
		}
		if !slices.ContainsFunc(w.trees, func(top string) bool { return files.Within(top, b.Source) || files.Within(b.Source, top) }) {
			continue
		}
		job.Views = append(job.Views, guard.View{Source: b.Source, Destination: b.Destination})
		for _, f := range job.Fixed {
			switch {
			case !b.Writable || !files.Within(f.Path, b.Source) || w.isFrozen(b, f.Path):
			case f.Kind == guard.Pinned:
				w.pin(b, f.Path)
			case f.Kind == guard.Frozen:
				if err := w.freeze(b, f.Path); err != nil {
					return err
				}
			}
		}
	}
	return w.checkMasks()
}

func (w *Workspace) checkMasks() error {
	for _, mask := range w.Policy.Masks {
		if w.Guard.Project == "" || len(w.Guard.Matches(mask)) == 0 {
			w.Warnings = append(w.Warnings, "mask: nothing matches "+mask+" yet")
		} else if len(w.repository.Dirs) > 0 && w.isTracked(mask) {
			w.Warnings = append(w.Warnings, "mask: git tracks "+mask+", so the sandbox can read it in the history, and git commit -a would commit it as empty")
		}
	}
	return nil
}

func (w *Workspace) isTracked(mask string) bool {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second) // a run may have left a FIFO
	defer cancel()
	out, _ := exec.CommandContext(ctx, gitdir.Program(), "-c", "core.fsmonitor=false", "ls-files", "--", ":(glob)"+mask).Output() // then nothing is
	return len(out) > 0
}

func (w *Workspace) enterReview() error {
	// A file that the host wrote before now is the one that the sandbox will see.
	if w.Guard.Started = time.Now().UnixNano(); w.review == nil {
		return nil
	}
	run := review.Run{ID: w.ID, Trees: w.trees, Disk: w.Policy.Limits.Disk, Masks: w.Policy.Masks, Protected: w.heldBack, User: w.Layout.User}
	for _, path := range realPaths(w.trusted()) {
		if files.Within(path, w.Layout.Dir) {
			run.Protected = append(run.Protected, path)
		}
	}
	earlier, err := w.review.Enter(run)
	if err != nil {
		w.review.Close()
		w.review = nil
		return err
	}
	if earlier > 0 {
		logrus.Infof("continuing the review %s, which holds %s", w.review.ID(), review.Count(earlier))
	}
	return nil
}

func (w *Workspace) leaveReview() {
	if w.review == nil || w.review.Lock() == nil {
		return
	}
	id := w.review.ID()
	changes, err := w.review.Leave()
	if err != nil {
		logrus.Infof("the changes are held for review, and could not be counted: %v", err)
	} else if len(changes) > 0 {
		logrus.Infof("the review holds %s", review.Count(len(changes)))
	} else {
		return
	}
	logrus.Infof("hint: aisb-runtime review diff %s, then review apply or review discard", id)
}
