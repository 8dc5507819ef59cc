package layout

import (
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/guard"
)

// hideSockets keeps the sandbox from the host's listeners in the project, which would be a way past
// the gate. A socket with no listener stays, so that a server inside can replace it.
func (s *Sandbox) hideSockets() error {
	if !s.Shape.Project || s.Shape.Layer != nil { // no listener is reached through an overlay
		return nil
	}
	for _, m := range s.Policy.Mounts {
		if m.Destination == m.Source {
			s.guard.Mounted = append(s.guard.Mounted, files.Real(m.Source))
		}
	}
	for _, path := range s.git.Found.Sockets {
		if s.guard.MayHideSocket(path) && guard.Listens(path) {
			s.Warnings = append(s.Warnings, s.guard.HideSocket(path))
		}
	}
	return nil
}
