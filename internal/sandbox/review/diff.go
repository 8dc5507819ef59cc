package review

import (
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/patch"
)

// Patch returns what changes would do to the host's files.
func Patch(changes []Change) []patch.Change {
	sides := make([]patch.Change, len(changes))
	for i, c := range changes {
		sides[i] = patch.Change{Old: c.host.side(c.Path), New: c.result.side(c.Path)}
	}
	return sides
}

func (f *file) side(name string) patch.File {
	if f.Kind != File && f.Kind != Link {
		return patch.File{}
	}
	side := patch.File{Name: name, IsLink: f.Kind == Link, Mode: f.Mode, Size: f.Size, Open: f.open}
	if f.isIndex {
		side.Mode, side.Size = f.info.Mode().Perm(), f.info.Size()
	}
	return side
}
