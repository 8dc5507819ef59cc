package image

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// Mount stacks the image's layers on dir, under a writable one in memory that
// has a size and an owner. That makes two mounts on dir.
func (img Image) Mount(dir string, size spec.Size, owner spec.User) error {
	if err := img.mount(dir, size, owner); err != nil {
		return fmt.Errorf("mount the image: %w\n"+
			"hint: this needs overlayfs, and XDG_DATA_HOME on a local file system", err)
	}
	return nil
}

func (img Image) mount(dir string, size spec.Size, owner spec.User) error {
	const flags = unix.MS_NOSUID | unix.MS_NODEV
	if err := unix.Mount("tmpfs", dir, "tmpfs", flags, "mode=700,size="+size.String()); err != nil {
		return os.NewSyscallError("mount tmpfs", err)
	}
	// The options must fit in a page, so the layers get short names.
	var lower, seen []string
	upper, work := dir+"/upper", dir+"/work"
	if err := mkdirFor(upper, owner); err != nil {
		return err
	}
	if err := os.Mkdir(work, 0o700); err != nil {
		return err
	}
	var err error
	var opened []*os.File
	defer func() {
		for _, f := range opened {
			f.Close()
		}
	}()
	short := func(path string) string {
		f, openErr := os.OpenFile(path, unix.O_PATH, 0)
		err = errors.Join(err, openErr)
		opened = append(opened, f)
		return fmt.Sprint("/proc/self/fd/", f.Fd())
	}
	for _, layer := range slices.Backward(img.Layers) {
		if !slices.Contains(seen, layer) { // overlayfs takes each once, and the upper hides the other
			lower, seen = append(lower, short(layerPath(layer))), append(seen, layer)
		}
	}
	options := fmt.Sprintf("userxattr,index=off,lowerdir=%s,upperdir=%s,workdir=%s",
		strings.Join(lower, ":"), short(upper), short(work))
	if err != nil {
		return err
	}
	return os.NewSyscallError("mount overlay", unix.Mount("overlay", dir, "overlay", flags, options))
}
