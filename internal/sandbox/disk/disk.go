// Package disk is a file system in a file, whose size the kernel enforces. It
// needs root.
package disk

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// Make makes an empty file system at image. The file takes up only what is
// written. A lasting one has a journal, and so survives a crash of the host.
func Make(image string, size spec.Size, lasting bool) error {
	// Not from PATH, which may lead into a project.
	places := []string{"/usr/sbin/mkfs.ext4", "/sbin/mkfs.ext4"}
	i := slices.IndexFunc(places, files.Exists)
	if i < 0 {
		return errors.New("the limit on disk needs mkfs.ext4\nhint: install e2fsprogs")
	}
	features := "^resize_inode"
	if !lasting {
		features += ",^has_journal"
	}
	fresh := image + ".new"
	defer os.Remove(fresh)
	if err := os.WriteFile(fresh, nil, 0o600); err != nil {
		return err
	}
	if err := os.Truncate(fresh, int64(size)); err != nil {
		return err
	}
	mkfs := exec.Command(places[i], "-q", "-F", "-m0", "-b4096", "-I256", "-i8192", "-O",
		features, "-E", "lazy_itable_init,lazy_journal_init,nodiscard", fresh)
	mkfs.Env = []string{}
	if out, err := mkfs.CombinedOutput(); err != nil {
		return fmt.Errorf("make a file system of %s: %w: %s", size, err, out)
	}
	return os.Rename(fresh, image)
}

// Open mounts image where no path leads, and returns its top. The mount and its
// loop device end with their last user.
func Open(image string) (*os.File, error) {
	top, err := open(image)
	if err != nil {
		return nil, fmt.Errorf("mount %s: %w\n"+
			"hint: the limit on disk needs loop devices and ext4; try modprobe loop", image, err)
	}
	return top, nil
}

func open(image string) (*os.File, error) {
	backing, err := os.OpenFile(image, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer backing.Close()
	// Two devices on one file would be two file systems that overwrite each other.
	if err := files.Flock(backing, unix.LOCK_EX); err != nil {
		return nil, err
	}
	defer func() { _ = files.Flock(backing, unix.LOCK_UN) }() // the device keeps the file open
	device := attached(backing)
	if device == nil {
		if device, err = attach(backing); err != nil {
			return nil, err
		}
	}
	defer device.Close()

	context, err := unix.Fsopen("ext4", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("fsopen", err)
	}
	defer unix.Close(context)
	if err := errors.Join(
		unix.FsconfigSetString(context, "source", device.Name()),
		unix.FsconfigSetFlag(context, "noinit_itable"),
		unix.FsconfigCreate(context),
	); err != nil {
		return nil, err
	}
	fd, err := unix.Fsmount(context, unix.FSMOUNT_CLOEXEC, unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NODEV)
	if err != nil {
		return nil, os.NewSyscallError("fsmount", err)
	}
	return os.NewFile(uintptr(fd), image), nil
}

// attached returns the loop device that backing has already, or nil.
func attached(backing *os.File) *os.File {
	var st unix.Stat_t
	if unix.Fstat(int(backing.Fd()), &st) != nil {
		return nil
	}
	names, _ := filepath.Glob("/sys/block/loop*/loop/backing_file") // the pattern is valid
	for _, name := range names {
		if path, _ := os.ReadFile(name); !strings.HasSuffix(string(path), filepath.Base(backing.Name())+"\n") {
			continue
		}
		device, err := os.Open("/dev/" + strings.Split(name, "/")[3])
		if err != nil {
			continue
		}
		info, err := unix.IoctlLoopGetStatus64(int(device.Fd()))
		if err == nil && info.Device == st.Dev && info.Inode == st.Ino {
			return device
		}
		device.Close()
	}
	return nil
}

func attach(backing *os.File) (*os.File, error) {
	control, err := os.Open("/dev/loop-control")
	if err != nil {
		return nil, err
	}
	defer control.Close()
	for {
		n, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
		if err != nil {
			return nil, os.NewSyscallError("find a free loop device", err)
		}
		device, err := os.OpenFile(fmt.Sprint("/dev/loop", n), os.O_RDWR, 0)
		if errors.Is(err, unix.ENXIO) {
			continue // its last user is just letting go
		} else if err != nil {
			return nil, err
		}
		config := unix.LoopConfig{Fd: uint32(backing.Fd()), Info: unix.LoopInfo64{Flags: unix.LO_FLAGS_AUTOCLEAR}}
		err = unix.IoctlLoopConfigure(int(device.Fd()), &config)
		if err == nil {
			return device, nil
		}
		device.Close()
		if !errors.Is(err, unix.EBUSY) { // or else someone was quicker
			return nil, os.NewSyscallError("set up "+device.Name(), err)
		}
	}
}

// Mount gives the file system in image a path, so that a container can mount it.
// [files.Unmount] takes the path away again.
func Mount(image, dir string) error {
	top, err := Open(image)
	if err != nil {
		return err
	}
	defer top.Close()
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	err = unix.MoveMount(int(top.Fd()), "", unix.AT_FDCWD, dir, unix.MOVE_MOUNT_F_EMPTY_PATH)
	return os.NewSyscallError("move_mount", err)
}
