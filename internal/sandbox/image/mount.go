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
		return fmt.Errorf("mount the image: %w\nhint: this needs overlayfs, and XDG_DATA_HOME on a local file system", err)
	}
	return nil
}

func (img Image) mount(dir string, size spec.Size, owner spec.User) error {
	if err := unix.Mount("tmpfs", dir, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=700,size="+size.String()); err != nil {
		return os.NewSyscallError("mount tmpfs", err)
	}
	// The options must fit in a page, so the layers get short names.
	var lower, seen []string
	upper, work := dir+"/upper", dir+"/work"
	err := errors.Join(os.Mkdir(upper, 0o755), os.Chmod(upper, 0o755), os.Chown(upper, int(owner.UID), int(owner.GID)), os.Mkdir(work, 0o700))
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
	options := fmt.Sprintf("userxattr,index=off,lowerdir=%s,upperdir=%s,workdir=%s", strings.Join(lower, ":"), short(upper), short(work))
	if err != nil {
		return err
	}
	return os.NewSyscallError("mount overlay", unix.Mount("overlay", dir, "overlay", unix.MS_NOSUID|unix.MS_NODEV, options))
}
