package layout

import (
	"context"
	"maps"
	"path/filepath"
	"slices"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/seed"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// applyPresets points the sandbox's package managers at what the host's use.
func (s *Sandbox) applyPresets() {
	for _, preset := range s.Policy.AllowedPresets() {
		s.Layout.Env = append(s.Layout.Env, preset.Env...)
		maps.Copy(s.files, preset.Files)
		for _, cache := range preset.Caches {
			if s.isTaken(cache.HostPath) {
				continue
			}
			s.links[cache.HostPath] = filepath.Join(spec.SandboxHome, cache.Dir)
			s.homeDirs = append(s.homeDirs, cache.Dir)
			s.Layout.Env = append(s.Layout.Env, cache.Variable+"="+cache.HostPath)
		}
	}
}

// isTaken reports whether a mount would cover a link at path, or pass through it.
func (s *Sandbox) isTaken(path string) bool {
	overlaps := func(other string) bool { return files.Within(path, other) || files.Within(other, path) }
	return slices.ContainsFunc([]string{
		spec.SandboxHome, s.Layout.Dir, "/tmp", "/var/tmp", "/dev", "/run",
	}, overlaps) ||
		slices.ContainsFunc(s.Layout.Binds, func(b spec.Bind) bool { return overlaps(b.Destination) })
}

// cacheSeeder is the resource that makes the directories in the home to which caches are linked.
type cacheSeeder struct {
	store.Base
	dirs []string
}

func (*cacheSeeder) Kind() string { return "caches" }

func (c *cacheSeeder) Attach(_ context.Context, _ *store.Run, pid int) error {
	return seed.Place{Root: "/", Home: spec.SandboxHome}.MakeDirs(pid, c.dirs...)
}
