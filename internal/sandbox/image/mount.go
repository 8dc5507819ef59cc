package image

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// Mount stacks the image's layers on dir, under the writable layer upper. work is an empty directory beside that.
func (img Image) Mount(dir, upper, work string) error {
	if err := mountOverlay(dir, img.Root(), upper, work); err != nil {
		return fmt.Errorf("mount the image: %w\n"+
			"hint: this needs overlayfs, and XDG_DATA_HOME on a local file system such as ext4, XFS or Btrfs", err)
	}
	return nil
}

func mountOverlay(dir string, lower Dir, upper, work string) (err error) {
	var opened []*os.File
	defer func() {
		for _, f := range opened {
			f.Close()
		}
	}()
	// The options must fit in a page, so the layers get short names.
	shorten := func(paths ...string) string {
		names := make([]string, len(paths))
		for i, path := range paths {
			f, openErr := os.OpenFile(path, unix.O_PATH, 0)
			err = errors.Join(err, openErr)
			opened = append(opened, f)
			names[i] = fmt.Sprint("/proc/self/fd/", f.Fd())
		}
		return strings.Join(names, ":")
	}
	// Without volatile, each run would end by syncing the whole of the host's file system.
	options := fmt.Sprintf("userxattr,volatile,index=off,lowerdir=%s,upperdir=%s,workdir=%s",
		shorten(lower...), shorten(upper), shorten(work))
	if err != nil {
		return err
	}
	err = unix.Mount("overlay", dir, "overlay", unix.MS_NOSUID|unix.MS_NODEV, options)
	return os.NewSyscallError("mount overlay", err)
}

// MakeLayer makes an empty layer to go on top of the image.
func (img Image) MakeLayer(dir string) error {
	return makeLayer(dir, cmp.Or(img.RootMode, 0o755), img.IDs)
}

// makeLayer makes an empty layer, which is root's in the sandbox.
func makeLayer(dir string, mode uint32, ids spec.IDs) error {
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	if err := unix.Chmod(dir, mode); err != nil { // whatever the umask
		return &os.PathError{Op: "chmod", Path: dir, Err: err}
	}
	owner := ids.Host(spec.User{})
	return os.Chown(dir, int(owner.UID), int(owner.GID))
}
