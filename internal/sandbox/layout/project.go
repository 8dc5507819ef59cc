package layout

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/aisb-runtime/aisb-runtime/internal/gitdir"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/guard"
)

func (s *Sandbox) checkProject() error {
	if !s.Shape.Project {
		return nil
	}
	const hint = "\nhint: change to the project's own directory first"
	project := s.Layout.Dir
	for _, home := range s.homes() {
		if files.Within(files.Real(home), project) {
			return fmt.Errorf("the project %s is refused: it is or holds the home directory %s"+hint, project, home)
		}
	}
	if err := checkDestination(project); err != nil {
		return fmt.Errorf("the project %s is refused: %w"+hint, project, err)
	}
	for _, dir := range s.private() {
		if files.Within(dir, project) || files.Within(project, dir) {
			return fmt.Errorf("the project %s is refused: it overlaps this runtime's own data in %s"+hint+"; or move the data with --root or XDG_DATA_HOME", project, dir)
		}
	}
	return nil
}

// showProject shows the project, and its git directory if that lies elsewhere.
func (s *Sandbox) showProject() error {
	if !s.Shape.Project {
		return nil
	}
	project := s.Layout.Dir
	s.repository, s.trees = gitdir.Find(project), []string{project}
	if outside := s.repository.Outside; outside != "" && checkDestination(outside) == nil {
		s.trees = append(s.trees, outside)
	}
	if dir := s.repository.Unshown; dir != "" && !s.shows(dir) {
		s.Warnings = append(s.Warnings, "git will not work in the sandbox: .git leads to "+dir+", which does not point back at this project\n"+
			"hint: run git worktree repair, or show it with --mount")
	}
	for n, top := range s.trees {
		if err := s.bind(top, top, true); err != nil {
			return err
		}
		if s.Shape.Layer != nil {
			s.Layout.Binds[len(s.Layout.Binds)-1].Layer = s.Shape.Layer(n)
		}
	}
	return nil
}

// guardProject plans what keeps the host's git safe, and the masks in place.
func (s *Sandbox) guardProject() error {
	if !s.Shape.Project {
		s.guard = guard.Job{Project: s.Shape.From}
		return s.checkMasks()
	}
	s.guard = guard.Job{Project: s.Layout.Dir, Masks: s.Policy.Masks, Trees: s.trees}
	job := &s.guard
	job.Watch(s.repository)
	if s.Shape.Layer != nil {
		// Nothing is written, so it is apply that must leave these alone.
		for _, f := range job.Fixed {
			if f.Kind != guard.Pinned {
				s.protected = append(s.protected, f.Path)
			}
		}
		*job = guard.Job{Project: job.Project, Masks: job.Masks}
	}
	for _, mask := range job.Masks {
		for _, path := range job.Matches(mask) {
			job.Pin(filepath.Dir(path)) // or it could be moved to where the next run's mask misses it
		}
	}
	job.Unguarded = s.private() // the home is in there
	for _, b := range slices.Clone(s.Layout.Binds) {
		if b.Writable && !slices.ContainsFunc(s.trees, func(top string) bool { return files.Within(b.Source, top) || files.Within(top, b.Source) }) {
			job.Unguarded = append(job.Unguarded, b.Source)
		}
		if !slices.ContainsFunc(s.trees, func(top string) bool { return files.Within(top, b.Source) || files.Within(b.Source, top) }) {
			continue
		}
		job.Views = append(job.Views, guard.View{Source: b.Source, Destination: b.Destination})
		for _, f := range job.Fixed {
			switch {
			case !b.Writable || !files.Within(f.Path, b.Source) || s.isFrozen(b, f.Path):
			case f.Kind == guard.Pinned:
				s.pin(b, f.Path)
			case f.Kind == guard.Frozen:
				if err := s.freeze(b, f.Path); err != nil {
					return err
				}
			}
		}
	}
	return s.checkMasks()
}

func (s *Sandbox) checkMasks() error {
	for _, mask := range s.Policy.Masks {
		if s.guard.Project == "" || len(s.guard.Matches(mask)) == 0 {
			s.Warnings = append(s.Warnings, "mask: nothing matches "+mask+" yet")
		} else if len(s.repository.Dirs) > 0 && s.isTracked(mask) {
			s.Warnings = append(s.Warnings, "mask: git tracks "+mask+", so the sandbox can read it in the history, and git commit -a would commit it as empty")
		}
	}
	return nil
}

func (s *Sandbox) isTracked(mask string) bool {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second) // a run may have left a FIFO
	defer cancel()
	out, _ := exec.CommandContext(ctx, gitdir.Program(), "-c", "core.fsmonitor=false", "ls-files", "--", ":(glob)"+mask).Output() // then nothing is
	return len(out) > 0
}
