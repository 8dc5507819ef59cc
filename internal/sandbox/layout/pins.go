package layout

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// pin is a directory in a writable mount.
type pin struct {
	in  spec.Bind
	dir string
}

// pin makes a directory in b a mount point. Under review there is no need.
func (s *Sandbox) pin(b spec.Bind, dir string) {
	if p := (pin{b, dir}); b.Layer == "" && dir != b.Source && !slices.Contains(s.pins, p) {
		s.pins = append(s.pins, p)
	}
}

// pinAbove pins each directory on the way from b to path, since a mount point cannot
// be renamed. Otherwise the sandbox could move one aside and make its own.
func (s *Sandbox) pinAbove(b spec.Bind, path string) {
	for dir := filepath.Dir(path); dir != b.Source; dir = filepath.Dir(dir) {
		s.pin(b, dir)
	}
}

// mountPins mounts on the directories in a second mount of their tree. That holds
// them as well, and leaves the first whole, so that files can be renamed and linked across it.
func (s *Sandbox) mountPins() {
	// The mount table will name it without an image's links. That it does not exist yet is no error.
	s.pinsDir, _, _ = s.Image.Root().Resolve("/run/aisb/pins")
	for i, p := range s.pins {
		first := slices.IndexFunc(s.pins, func(other pin) bool { return other.in == p.in })
		tree := spec.Bind{Source: p.in.Source, Destination: fmt.Sprint(s.pinsDir, "/", first), Owner: p.in.Owner}
		if i == first {
			s.Layout.Binds = append(s.Layout.Binds, tree)
		}
		s.Layout.Binds = append(s.Layout.Binds, spec.Bind{Source: p.dir, Destination: inside(tree, p.dir), Owner: tree.Owner})
	}
	if len(s.pins) > 0 {
		s.Layout.Hidden = append(s.Layout.Hidden, s.pinsDir)
	}
}
