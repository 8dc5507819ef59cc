package guard

import "path/filepath"

// Hidden is a file of the host's that the sandbox must not reach, such as a toolchain's credentials.
type Hidden struct {
	Path string `json:"path"`
	// Inside is where the sandbox would have it.
	Inside string `json:"inside"`
	// Socket says that it is ours to cover first. libcontainer would put a device there, which git add refuses.
	Socket bool `json:"socket,omitempty"`
}

// hideAgain covers the hidden files that the host has replaced.
func (g *Guard) hideAgain() error {
	var covers []cover
	for _, h := range g.Hidden {
		g.watcher.add(filepath.Dir(h.Path), filepath.Base(h.Path))
		if g.sandbox.showsBare(h.Inside) {
			covers = append(covers, cover{Path: h.Inside, Hide: true})
			g.say("%s was replaced during the run, and could be reached for a moment until it was hidden again", g.name(h.Path))
		}
	}
	return g.sandbox.cover(covers)
}
