package review

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/container"
	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

const mergedName = "merged"

// Merged returns where the host mounts the overlay for a run, or "" if the sandbox does.
func (r *Review) Merged() string {
	if isNew := r.Version == 0; r.OnHost || isNew && host.Privileged() {
		return files.Real(r.path(mergedName))
	}
	return ""
}

// Unmount takes the overlay and the file system of a quota off the host. A sandbox keeps its own copies.
func (r *Review) Unmount() {
	files.Unmount(r.path(mergedName))
	files.Unmount(r.path("layers"))
}

func (r *Review) mount(run Run) error {
	if err := os.MkdirAll(r.Merged(), 0o700); err != nil {
		return err
	}
	lower, err := mappedProject(r.Project(), run)
	if err != nil {
		return err
	}
	defer unix.Close(lower)
	var overlay int
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // and never unlocked: its mounts end with the thread
		var err error
		overlay, err = r.newOverlay(lower, run.Renames)
		done <- err
	}()
	if err := <-done; err != nil {
		return fmt.Errorf("mount the review: %w\n"+
			"hint: this needs overlayfs, and XDG_DATA_HOME on a local file system such as ext4, XFS or Btrfs", err)
	}
	defer unix.Close(overlay)
	return attach(overlay, r.Merged())
}

func attach(mount int, dir string) error {
	return os.NewSyscallError("move_mount", unix.MoveMount(mount, "", unix.AT_FDCWD, dir, unix.MOVE_MOUNT_F_EMPTY_PATH))
}

// mappedProject returns a read-only mount of the project, in which its owner's files are the sandbox's.
func mappedProject(project string, run Run) (mount int, err error) {
	// A sandbox in a directory above could have put a link there since the plan.
	dir, err := unix.Openat2(unix.AT_FDCWD, project, &unix.OpenHow{
		Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS,
	})
	if err != nil {
		return 0, fmt.Errorf("%s changed while the sandbox started: %w", project, err)
	}
	defer unix.Close(dir)
	var owner unix.Stat_t
	if err := unix.Fstat(dir, &owner); err != nil {
		return 0, os.NewSyscallError("fstat", err)
	}
	ns, err := container.MapOwner(owner.Uid, owner.Gid, run.User)
	if err != nil {
		return 0, fmt.Errorf("make a user namespace to map the owners of %s: %w", project, err)
	}
	defer ns.Close()
	if mount, err = unix.OpenTree(dir, "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH); err != nil {
		return 0, &os.PathError{Op: "open_tree", Path: project, Err: err}
	}
	attr := unix.MountAttr{
		Attr_set: unix.MOUNT_ATTR_IDMAP | unix.MOUNT_ATTR_RDONLY, Propagation: unix.MS_PRIVATE, Userns_fd: uint64(ns.Fd()),
	}
	if err := unix.MountSetattr(mount, "", unix.AT_EMPTY_PATH, &attr); err != nil {
		unix.Close(mount)
		return 0, fmt.Errorf("map the owners of %s: %w\nhint: %s", project, err, container.IDMapHint)
	}
	return mount, nil
}

// newOverlay gives the calling thread a mount namespace of its own: before Linux 6.15, a layer must be attached.
func (r *Review) newOverlay(lower int, renames bool) (mount int, err error) {
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return 0, os.NewSyscallError("unshare", err)
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return 0, os.NewSyscallError("mount", err)
	}
	if err := attach(lower, r.Merged()); err != nil {
		return 0, err
	}
	// From here, no option holds a path that would need escaping.
	if err := unix.Chdir(r.dir); err != nil {
		return 0, os.NewSyscallError("chdir", err)
	}
	context, err := unix.Fsopen("overlay", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return 0, os.NewSyscallError("fsopen", err)
	}
	defer unix.Close(context)
	redirects := "nofollow"
	if renames {
		redirects = "on"
	}
	layer := layerName(0, "layers")
	if err := errors.Join(
		unix.FsconfigSetString(context, "lowerdir", mergedName),
		unix.FsconfigSetString(context, "upperdir", layer+"/upper"),
		unix.FsconfigSetString(context, "workdir", layer+"/work"),
		unix.FsconfigSetString(context, "redirect_dir", redirects),
		unix.FsconfigSetString(context, "index", "off"),
		unix.FsconfigSetString(context, "metacopy", "off"),
		unix.FsconfigSetFlag(context, "volatile"), // or each run would end by syncing the host's file system
	); err != nil {
		return 0, err
	}
	if err := unix.FsconfigCreate(context); err != nil {
		return 0, err
	}
	mount, err = unix.Fsmount(context, unix.FSMOUNT_CLOEXEC, unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NODEV)
	return mount, os.NewSyscallError("fsmount", err)
}
