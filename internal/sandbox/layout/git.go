package layout

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/checkpoint"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitdir"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/held"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/repo"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/view"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// findGit examines the project's repositories, and the user's settings.
func (s *Sandbox) findGit() error {
	if s.runsAsBuilt() {
		return nil
	}
	if !s.Shape.Project {
		var err error
		s.gitSettings, err = git.Identity(s.Host.Home)
		return err
	}
	c, err := git.NewContext(s.Layout.Dir, s.Host.Home)
	if err != nil {
		return err
	}
	c.Run, c.Masks = s.Run.ID(), s.Policy.Masks
	c.Inside = gitdir.Owner{UID: s.Layout.RunAs.UID, GID: s.Layout.RunAs.GID}
	if s.canBeUndone() {
		c.Log = checkpoint.LogPath(s.Run.DataDir(), c.Project, c.Run)
	}
	reach := []string{c.Project}
	for _, m := range s.Policy.Mounts {
		if source := files.Real(m.Source); m.Writable {
			reach = append(reach, source)
			if source == m.Destination {
				c.Writable = append(c.Writable, source)
			}
		}
	}
	c.Program = repo.FindProgram(reach...)
	if s.git, err = git.Find(c, s.homes()[1:]); err != nil {
		return err
	}
	if err := s.checkWorkingDir(); err != nil {
		return err
	}
	s.Warnings = append(s.Warnings, s.git.Warnings...)
	if top := git.Above(c.Project, realPaths(s.homes())); top != "" && !s.git.HasTop() {
		relative, _ := filepath.Rel(s.workingDir(), top) // both are absolute
		s.Warnings = append(s.Warnings, "the sandbox has no git repository, since yours begins above the project, at "+
			top+"\nhint: add --project "+relative)
	}
	s.guard.Project, s.guard.Index = c.Project, s.git.Index
	for _, mask := range s.Policy.Masks {
		s.git.AddMasked(s.guard.Matches(mask))
	}
	s.gitSettings, err = s.git.Settings()
	s.Warnings = append(s.Warnings, s.gitSettings.Warnings...)
	if s.DryRun {
		s.Warnings = append(s.Warnings, s.git.LeftOut()...)
	}
	return err
}

// checkWorkingDir refuses a directory that the command would enter before it is covered.
func (s *Sandbox) checkWorkingDir() error {
	if relative, _ := filepath.Rel(s.Layout.Dir, s.workingDir()); relative != "." &&
		spec.Masked(s.Policy.Masks, relative) {
		return fmt.Errorf("a sandbox cannot start in %s, which is masked\nhint: change to another directory", relative)
	}
	for _, r := range s.git.Repositories {
		if files.Within(s.workingDir(), r.Path) {
			return fmt.Errorf("a sandbox cannot start in %s, which is git's own\nhint: change to the checkout", r.Path)
		}
	}
	return nil
}

// showGitFiles shows, read-only, what git needs from outside the project.
func (s *Sandbox) showGitFiles() error {
	if s.git == nil {
		return nil
	}
	needed := maps.Clone(s.gitSettings.Mounts)
	for _, dir := range s.git.Borrowed {
		if !s.shows(dir) && checkDestination(dir) == nil {
			needed[dir] = dir
		}
	}
	for _, inside := range slices.Sorted(maps.Keys(needed)) {
		if err := s.bind(needed[inside], inside, false); err != nil {
			return err
		}
	}
	if s.git.Outside != "" {
		s.linkGitDir()
	}
	return nil
}

// linkGitDir makes the path in a worktree's .git file lead to its git directory.
// The main checkout may have moved, and left a link behind.
func (s *Sandbox) linkGitDir() {
	named := filepath.Clean(repo.Named(s.Layout.Dir + "/.git"))
	if !filepath.IsAbs(named) {
		return
	}
	if real := files.Real(named); real != named && !s.shows(named) && !s.isTaken(named) {
		s.links[named] = real
	}
}

// coverGit keeps every mount from showing a git directory of the host's as it is.
func (s *Sandbox) coverGit() error {
	heldDir := s.Shape.Held
	if s.git == nil || s.Shape.Layer != nil && heldDir == nil {
		return nil
	}
	binds := slices.Clone(s.Layout.Binds)
	if s.Shape.Layer == nil {
		s.planGitResource()
		if s.gitResource.Held {
			heldDir = func(r repo.Repository) string { return filepath.Join(git.HeldDir(s.Run, r.ID), held.Files) }
		}
	}
	for n, r := range s.git.Repositories {
		for _, b := range binds {
			if b.Writable && b.Source != r.Path && files.Within(b.Source, r.Path) {
				return fmt.Errorf("%s cannot be writable: it is in the git directory %s\n"+
					"hint: drop :rw", b.Source, r.Path)
			}
			if files.Within(r.Path, b.Source) {
				s.coverRepository(n, b, heldDir)
			}
		}
		if heldDir != nil {
			s.borrowObjects(r)
		}
	}
	return nil
}

func (s *Sandbox) planGitResource() {
	s.gitResource = &git.Resource{Job: *s.guard.Audit, Stubs: s.git.Stubs, DotGits: s.git.DotGits}
	if host.Privileged() {
		s.gitResource.Owner = s.Layout.User
	}
	if len(s.git.Repositories) > 0 && !view.IsAvailable() {
		s.gitResource.Held = true
		s.Warnings = append(s.Warnings, "/dev/fuse cannot be opened, so the sandbox has a private repository, "+
			"and the host gets its commits when the run ends\nhint: to share one, install fuse3 and run modprobe fuse")
	}
	for n, dir := range s.git.Stubs {
		s.bindOwn(git.StubsDir(s.Run, n), dir, true)
	}
	if len(s.gitResource.Job.Context.Frozen) > 0 {
		s.bindOwn(git.TraceFile(s.Run), git.TraceInside, true)
		s.gitSettings.Trace()
	}
}

// freezeOrCopy is freeze, but covers a submodule's .git file with a copy that the sandbox may write.
func (s *Sandbox) freezeOrCopy(b spec.Bind, path string) error {
	n := slices.IndexFunc(s.git.DotGits, func(d git.DotGit) bool { return d.Path == path })
	if n < 0 || path == b.Source {
		return s.freeze(b, path)
	}
	s.pinAbove(b, path)
	s.bindOwn(git.DotGitCopy(s.Run, n), inside(b, path), true)
	return nil
}

// coverRepository covers the nth repository where b shows it: with a held one, or else with the view.
func (s *Sandbox) coverRepository(n int, b spec.Bind, heldDir func(repo.Repository) string) {
	r := s.git.Repositories[n]
	at := inside(b, r.Path)
	writable := b.Writable || at == s.git.Outside && !s.Agent.ReadOnly
	isReplaced := slices.ContainsFunc(s.Policy.Mounts, func(m spec.Mount) bool {
		return files.Within(at, m.Destination) && !files.Within(b.Destination, m.Destination)
	})
	switch {
	case isReplaced: // a mount of the user's lies over it, and is covered in its turn if it shows the repository
	case heldDir != nil:
		s.bindOwn(heldDir(r), at, writable)
	default:
		point := view.Point{Repository: n, Path: at, ID: r.ID, Writable: writable}
		s.gitResource.Points = append(s.gitResource.Points, point)
	}
	// We read the host's configuration by its path.
	for dir := r.Path; b.Writable && dir != b.Source; dir = filepath.Dir(dir) {
		s.pin(b, filepath.Dir(dir))
	}
}

func (s *Sandbox) borrowObjects(r repo.Repository) {
	mounts := s.git.ObjectMounts(r)
	for _, inside := range slices.Sorted(maps.Keys(mounts)) {
		s.bindOwn(mounts[inside], inside, false)
	}
}

// bindOwn shows a file or a directory of the project's owner, which may not have been made yet.
func (s *Sandbox) bindOwn(source, destination string, writable bool) {
	b := spec.Bind{Source: source, Destination: destination, Writable: writable}
	if owner := s.git.Context.Owner; os.Geteuid() == 0 {
		b.Owner = &spec.User{UID: owner.UID, GID: owner.GID}
	}
	s.Layout.Binds = append(s.Layout.Binds, b)
}
