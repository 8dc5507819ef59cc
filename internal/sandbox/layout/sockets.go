package layout

import (
	"path/filepath"
	"slices"

	"github.com/kballard/go-shellquote"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/guard"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// hideSockets keeps the sandbox from the host's listeners in the project, which would be a way past
// the gate. A socket with no listener stays, so that a server inside can replace it.
func (s *Sandbox) hideSockets() error {
	if !s.Shape.Project || s.Shape.Layer != nil { // no listener is reached through an overlay
		return nil
	}
	for _, path := range s.git.Found.Sockets {
		isMounted := func(m spec.Mount) bool { return files.Within(path, files.Real(m.Source)) && m.Destination == m.Source }
		relative, _ := filepath.Rel(s.Layout.Dir, path) // both are absolute
		if slices.ContainsFunc(s.Policy.Mounts, isMounted) || spec.Masked(s.Policy.Masks, relative) || !guard.Listens(path) {
			continue
		}
		s.guard.Hidden = append(s.guard.Hidden, guard.Hidden{Path: path, Inside: path, Socket: true})
		s.Warnings = append(s.Warnings, "the sandbox cannot reach what listens on "+relative+
			"\nhint: if it should, add "+shellquote.Join("--mount", path))
	}
	return nil
}
