package layout

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/checkpoint"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/audit"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/guard"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/project"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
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
	for _, dir := range s.private {
		if files.Within(dir, project) || files.Within(project, dir) {
			return fmt.Errorf("the project %s is refused: it overlaps this runtime's own data in %s"+
				hint+"; or move the data with --root or XDG_DATA_HOME", project, dir)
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
	s.trees = []string{project}
	outside := s.git.Outside
	switch {
	case outside == "" || checkDestination(outside) != nil:
	case s.Shape.Layer != nil && s.Shape.Held == nil:
		s.trees = append(s.trees, outside)
	default: // it is only there to be covered
		if err := s.bind(outside, outside, false); err != nil {
			return err
		}
	}
	for n, top := range s.trees {
		if err := s.bind(top, top, !s.Agent.ReadOnly); err != nil {
			return err
		}
		if s.Shape.Layer != nil {
			b := &s.Layout.Binds[len(s.Layout.Binds)-1]
			b.Layer, b.Merged = s.Shape.Layer(n), s.Shape.Merged
		}
	}
	return nil
}

func (s *Sandbox) projectResources() []store.Resource {
	found := &project.Resource{
		Index: s.git.Index, Found: s.git.Found, IsRepository: s.git.IsRepository, IndexFile: s.git.Context.IndexFile(),
		Hidden: s.Foreign, InPlace: s.Shape.Layer == nil,
	}
	if s.Policy.NoUndo {
		return []store.Resource{found}
	}
	return []store.Resource{found, &checkpoint.Resource{
		Project: s.Layout.Dir, Review: s.Shape.Review, Masks: s.Policy.Masks, OnFindings: found.HandleFindings,
		Logged: s.guard.GitDirs,
	}}
}

// guardProject plans what keeps the host's git safe, and the masks in place.
func (s *Sandbox) guardProject() error {
	if !s.Shape.Project {
		s.guard.Project = s.Shape.From
		if err := s.guard.SearchFor(s.Policy.Masks); err != nil {
			return err
		}
		return s.checkMasks()
	}
	job := &s.guard
	job.Project, job.Masks = s.Layout.Dir, s.Policy.Masks
	job.Index, job.IndexFile = s.git.Index, s.git.Context.IndexFile()
	for _, r := range s.git.Repositories {
		job.GitDirs = append(job.GitDirs, r.Path)
	}
	for _, path := range s.git.Protected {
		job.Fix(path)
	}
	for _, path := range s.trustedPaths {
		if files.Within(path, job.Project) && files.IsRegular(path) { // an editor replaces it, and the mount comes loose
			job.Fix(path)
		}
	}
	for _, mask := range job.Masks {
		for _, path := range job.Matches(mask) {
			job.Pin(filepath.Dir(path)) // or it could be moved to where the next run's mask misses it
		}
	}
	if s.Shape.Layer != nil {
		// Nothing is written, so it is apply that must leave these alone.
		for _, f := range job.Fixed {
			if f.Kind != guard.Pinned {
				s.protected = append(s.protected, f.Path)
			}
		}
		s.protected, job.Fixed = append(s.protected, s.git.HookDirs...), nil
	} else {
		job.Audit = s.auditJob()
	}
	for _, b := range slices.Clone(s.Layout.Binds) {
		if !s.overlapsProject(b) {
			continue
		}
		job.Views = append(job.Views, guard.View{Source: b.Source, Destination: b.Destination})
		for _, f := range job.Fixed {
			switch {
			case !b.Writable || !files.Within(f.Path, b.Source) || s.isFrozen(b, f.Path):
			case f.Kind == guard.Pinned:
				s.pin(b, f.Path)
			case f.Kind == guard.Frozen:
				if err := s.freezeOrCopy(b, f.Path); err != nil {
					return err
				}
			}
		}
	}
	return s.checkMasks()
}

func (s *Sandbox) overlapsProject(b spec.Bind) bool {
	return files.Within(s.Layout.Dir, b.Source) || files.Within(b.Source, s.Layout.Dir)
}

func (s *Sandbox) auditJob() *audit.Job {
	job := &audit.Job{
		Context: s.git.Context, Repositories: s.git.Repositories, HookDirs: s.git.HookDirs,
		HookPaths: s.git.HookPaths(),
		Unguarded: slices.Clone(s.private), // the home is in there
		Started:   s.started.UnixNano(), Boot: audit.BootID(),
	}
	for _, f := range s.guard.Fixed {
		if f.Kind == guard.Frozen && filepath.Base(f.Path) != ".git" {
			job.Context.Frozen = append(job.Context.Frozen, f.Path)
		}
	}
	for _, b := range s.Layout.Binds {
		if b.Writable && !s.overlapsProject(b) {
			job.Unguarded = append(job.Unguarded, b.Source)
		}
	}
	var mounts []string
	for _, m := range s.Policy.Mounts {
		if m.Writable {
			mounts = append(mounts, files.Real(m.Source))
		}
	}
	job.Mounted = s.git.Leading(mounts)
	return job
}

// workingDir returns where the command starts.
func (s *Sandbox) workingDir() string { return cmp.Or(s.Layout.Cwd, s.Layout.Dir) }

func (s *Sandbox) checkMasks() error {
	for _, mask := range s.Policy.Masks {
		switch {
		case s.guard.Project == "":
			s.Warnings = append(s.Warnings, "mask: nothing matches "+mask+" yet")
		case len(s.guard.Matches(mask)) == 0:
			if !s.holdsFromAbove(mask) {
				s.Warnings = append(s.Warnings, "mask: nothing matches "+mask+" in "+s.guard.Project+" yet")
			}
		case s.git != nil && s.git.HasTop() && s.isTracked(mask):
			s.Warnings = append(s.Warnings, "mask: git tracks "+mask+
				", so the sandbox can read it in the history, and cannot check out another version of it")
		}
	}
	return nil
}

// holdsFromAbove reports whether a mask, read from a directory above the project, names a file
// that is hidden. That is so for one in the table of such a directory.
func (s *Sandbox) holdsFromAbove(mask string) bool {
	for _, other := range s.Policy.Masks {
		for _, path := range s.guard.Matches(other) {
			for dir := filepath.Dir(s.guard.Project); dir != "/"; dir = filepath.Dir(dir) {
				if spec.MaskMatches(mask, strings.TrimPrefix(path, dir+"/")) {
					return true
				}
			}
		}
	}
	return false
}

func (s *Sandbox) isTracked(mask string) bool {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second) // a run may have left a FIFO
	defer cancel()
	git := exec.CommandContext(ctx, s.git.Context.Program, "-C", s.Layout.Dir, "-c", "core.fsmonitor=false",
		"ls-files", "--", ":(glob)"+mask)
	out, _ := git.Output() // a failure costs only the warning
	return len(out) > 0
}
