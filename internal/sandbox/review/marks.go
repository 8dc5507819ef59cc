package review

import (
	"os"

	"golang.org/x/sys/unix"
)

// marks is the prefix of the attributes with which an overlay marks the directories of its layer.
type marks string

const (
	// userMarks are those of an overlay that is mounted in a user namespace.
	userMarks marks = "user.overlay."
	// rootMarks are those of one that the host's root mounts. Only that can rename a directory.
	rootMarks marks = "trusted.overlay."
)

func (r *Review) marks() marks {
	if r.OnHost {
		return rootMarks
	}
	return userMarks
}

func (m marks) get(dir *os.File, name string) string {
	var value [unix.PathMax]byte
	n, _ := unix.Fgetxattr(int(dir.Fd()), string(m)+name, value[:]) // most have none
	return string(value[:max(n, 0)])
}

// isOpaque reports whether a directory hides the host's.
func (m marks) isOpaque(dir *os.File) bool { return m.get(dir, "opaque") == "y" }

// redirect returns the old name of a directory that was renamed, or its old path from the top, or "".
func (m marks) redirect(dir *os.File) string { return m.get(dir, "redirect") }

func (m marks) makeOpaque(layer *os.Root, name string) error {
	dir, err := layer.Open(name + "/.")
	if err != nil {
		return err
	}
	defer dir.Close()
	return unix.Fsetxattr(int(dir.Fd()), string(m)+"opaque", []byte("y"), 0)
}

func (m marks) remove(dir *os.File, name string) error {
	return unix.Fremovexattr(int(dir.Fd()), string(m)+name)
}
