package layout

import (
	"maps"
	"path/filepath"

	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// applyPresets points the sandbox's package managers at what the host's use.
func (s *Sandbox) applyPresets() {
	for _, preset := range s.Policy.AllowedPresets() {
		s.Layout.Env = append(s.Layout.Env, preset.Env...)
		maps.Copy(s.files, preset.Files)
		for _, cache := range preset.Caches {
			if s.runsAsBuilt() || s.isTaken(cache.HostPath) {
				continue
			}
			s.links[cache.HostPath] = filepath.Join(spec.SandboxHome, cache.Dir)
			s.seeds.dirs = append(s.seeds.dirs, cache.Dir)
			s.Layout.Env = append(s.Layout.Env, cache.Variable+"="+cache.HostPath)
		}
	}
}
