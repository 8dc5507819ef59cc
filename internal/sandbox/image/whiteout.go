package image

import (
	"fmt"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
)

const (
	whiteoutPrefix = ".wh."
	opaqueName     = whiteoutPrefix + whiteoutPrefix + ".opq"
)

// whiteouts translates a layer's deletions from an image's spelling into
// overlayfs's. They concern the lower layers alone, wherever they stand in the
// archive, and so are written last.
type whiteouts struct {
	layer *os.Root
	names []string
}

func (w *whiteouts) take(name string) bool {
	is := strings.HasPrefix(path.Base(name), whiteoutPrefix)
	if is {
		w.names = append(w.names, name)
	}
	return is
}

func (w *whiteouts) write() error {
	for _, name := range w.names {
		if err := w.writeOne(path.Dir(name), path.Base(name)); err != nil {
			return fmt.Errorf("%s: %w\n"+
				"hint: XDG_DATA_HOME must be on a local file system such as ext4, XFS or Btrfs", name, err)
		}
	}
	return nil
}

func (w *whiteouts) writeOne(dir, name string) error {
	if name == opaqueName {
		return safefs.MakeOpaque(w.layer, dir)
	}
	name = strings.TrimPrefix(name, whiteoutPrefix)
	if info, err := w.layer.Lstat(path.Join(dir, name)); err == nil && info.IsDir() {
		return safefs.MakeOpaque(w.layer, path.Join(dir, name))
	} else if err == nil {
		return nil
	}
	parent, err := w.layer.Open(dir + "/.")
	if err != nil {
		return err
	}
	defer parent.Close()
	return unix.Mknodat(int(parent.Fd()), name, unix.S_IFCHR, 0)
}
