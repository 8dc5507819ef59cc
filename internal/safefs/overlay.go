package safefs

import (
	"os"

	"golang.org/x/sys/unix"
)

// OpaqueAttribute marks a directory in a layer of an overlay that hides the
// directories below it.
const OpaqueAttribute = "user.overlay.opaque"

// MakeOpaque gives a directory that mark.
func MakeOpaque(layer *os.Root, name string) error {
	dir, err := layer.Open(name + "/.")
	if err != nil {
		return err
	}
	defer dir.Close()
	return unix.Fsetxattr(int(dir.Fd()), OpaqueAttribute, []byte("y"), 0)
}
