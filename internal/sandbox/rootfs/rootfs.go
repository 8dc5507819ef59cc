// Package rootfs makes a sandbox's root file system: an empty one or an image, with generated files in it.
package rootfs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// Root is the resource for a sandbox's root.
type Root struct {
	Dir     string `json:"dir"`
	Content `json:"-"`
}

// Content is what a root holds. Its paths are absolute.
type Content struct {
	// IDs are the sandbox's. Its root owns what is generated.
	IDs spec.IDs
	// Layer, if set, is the writable layer over an image.
	Layer *Layer
	// Files has the text of each.
	Files map[string]string
	// Executable names some of Files.
	Executable []string
	// Copies are files of the host's, and Dirs are empty.
	Copies, Dirs []string
	// Links has the target of each.
	Links map[string]string
	// Needed are made unless the image has them.
	Needed []Dir
	// Writable are directories that stay so if the root is made read-only.
	Writable []string
}

// Dir is a directory that a sandbox needs. Its owner is a user of the sandbox.
type Dir struct {
	Path  string
	Mode  os.FileMode
	Owner spec.User
}

// Path returns where the root of a run goes. Root's sandboxes run as another
// user, who could not reach it in a state directory that is private.
func Path(r *store.Run) string {
	if host.Privileged() {
		return filepath.Join(files.Real(host.SystemRunDir), ".rootfs-"+r.ID())
	}
	return filepath.Join(files.Real(r.Root), r.Name, "rootfs-"+r.ID())
}

// Kind implements [store.Resource].
func (*Root) Kind() string { return "rootfs" }

// Prepare implements [store.Resource].
func (root *Root) Prepare(context.Context, *store.Run) error {
	if host.Privileged() {
		// The sandbox's user must pass through it, to mount its root.
		if err := os.MkdirAll(filepath.Dir(root.Dir), 0o711); err != nil {
			return err
		}
		if err := os.Chmod(filepath.Dir(root.Dir), 0o711); err != nil {
			return err
		}
	}
	if err := os.Mkdir(root.Dir, 0o755); err != nil {
		return err
	}
	if err := os.Chown(root.Dir, int(root.IDs.Own.UID), int(root.IDs.Own.GID)); err != nil {
		return err
	}
	if root.Layer != nil {
		if err := root.Layer.mountOn(root.Dir); err != nil {
			return err
		}
	}
	if err := root.generate(); err != nil {
		return fmt.Errorf("generate the sandbox's root: %w", err)
	}
	for _, dir := range root.Writable {
		if err := mountOnItself(root.Dir, dir); err != nil {
			return fmt.Errorf("keep %s writable: %w", dir, err)
		}
	}
	return nil
}

// mountOnItself makes a directory of a root a mount of its own.
func mountOnItself(root, dir string) error {
	top, err := os.Open(root)
	if err != nil {
		return err
	}
	defer top.Close()
	fd, err := unix.Openat2(int(top.Fd()), dir, &unix.OpenHow{
		Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT,
	})
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	path := fmt.Sprint("/proc/self/fd/", fd)
	return unix.Mount(path, path, "", unix.MS_BIND, "")
}

// Attach takes the image's mount off the host, now that the sandbox has its own copy of it.
func (root *Root) Attach(context.Context, *store.Run, int) error {
	if root.Layer == nil {
		return nil
	}
	files.Unmount(root.Dir)
	return root.Layer.stamp()
}

// Release implements [store.Resource].
func (root *Root) Release(*store.Run, store.Outcome) (err error) {
	files.Unmount(root.Dir)
	// A first process whose parent was killed makes mount points until it finds out.
	for range 1000 {
		if err = os.RemoveAll(root.Dir); !errors.Is(err, unix.ENOTEMPTY) {
			break
		}
		time.Sleep(10 * time.Millisecond)
	}
	return err
}
