package layout

import (
	"path/filepath"
	"slices"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/workspace"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

func (s *Sandbox) chooseWorkspace() (err error) {
	for _, kind := range Workspaces {
		s.workspace = kind.New().(workspace.Workspace)
		if s.workspace.Suits(s.Policy) {
			break
		}
	}
	s.Shape, err = s.workspace.Shape(workspace.Request{
		Run: s.Run, Policy: s.Policy, Host: s.Host, Named: s.Named, DryRun: s.DryRun, User: s.Layout.HostUser(),
		ImageDir: s.imageDir,
		Private:  slices.Concat(s.private, s.secretDirs),
	})
	s.Layout.Dir, s.Layout.Cwd, s.Layout.InMemory = s.Shape.Dir, s.Shape.Cwd, s.Shape.InMemory
	return err
}

// completeWorkspace follows protect, since a workspace of its own lies in our private data.
func (s *Sandbox) completeWorkspace() error {
	if source := s.Shape.Source; source != "" {
		s.Layout.Binds = append(s.Layout.Binds, spec.Bind{Source: source, Destination: s.Shape.Dir, Writable: true})
	}
	if s.Shape.Layer != nil {
		for _, path := range s.trustedPaths {
			if files.Within(path, s.Layout.Dir) {
				s.protected = append(s.protected, path)
			}
		}
	}
	s.Foreign = s.foreign()
	return s.workspace.Complete(workspace.Layout{Trees: s.trees, Git: s.git, Protected: s.protected, Foreign: s.Foreign})
}

func (s *Sandbox) foreign() []string {
	paths := slices.Clone(s.Layout.Hidden)
	for _, m := range s.Policy.Mounts {
		paths = append(paths, m.Destination)
	}
	for _, mask := range s.Policy.Masks {
		paths = append(paths, s.guard.Matches(mask)...)
	}
	patterns := slices.Clone(s.Policy.Masks)
	for _, path := range paths {
		if relative, _ := filepath.Rel(s.Layout.Dir, path); filepath.IsLocal(relative) {
			patterns = append(patterns, relative)
		}
	}
	return patterns
}
