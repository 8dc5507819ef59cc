package guard

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/proc/confine"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/reexec"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
)

// Verb is the first argument that selects [Cover].
const Verb = "cover"

// SpareDir is an empty directory that a sandbox with masks must have.
const SpareDir = "/run/aisb/masks"

// cover is a mount to make on a path in the sandbox.
type cover struct {
	Path string
	// Writable pins a directory, and Hide puts an empty one there, or an empty file.
	// With neither, the path becomes read-only.
	Writable, Hide bool
}

// sandbox is a way into a sandbox's mounts. Nil is one that has ended.
type sandbox struct{ pid int }

func (s *sandbox) proc(name string) string { return fmt.Sprintf("/proc/%d/%s", s.pid, name) }

// lookUp opens a path below root without following a link, even at its end.
func lookUp(root, path string) (*os.File, error) {
	top, err := os.OpenFile(root, unix.O_PATH, 0)
	if err != nil {
		return nil, err
	}
	defer top.Close()
	fd, err := unix.Openat2(int(top.Fd()), path, &unix.OpenHow{
		Flags: unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_SYMLINKS,
	})
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(fd), path), nil
}

// shows reports whether the sandbox may have something other than a mask at path.
func (s *sandbox) shows(path string) bool {
	return s.showsUnless(path, func(fs unix.Statfs_t) bool { return fs.Type == unix.TMPFS_MAGIC && fs.Blocks == 1 })
}

// showsBare reports whether the sandbox may have something at path with no mount on it.
func (s *sandbox) showsBare(path string) bool {
	return s.showsUnless(path, func(unix.Statfs_t) bool { return true })
}

func (s *sandbox) showsUnless(path string, isCover func(unix.Statfs_t) bool) bool {
	if s == nil {
		return false
	}
	f, err := lookUp(s.proc("root"), path)
	if err != nil {
		return !safefs.IsAbsent(err) && !errors.Is(err, unix.ESRCH)
	}
	defer f.Close()
	var st unix.Statx_t
	var fs unix.Statfs_t
	isCovered := unix.Statx(int(f.Fd()), "", unix.AT_EMPTY_PATH, 0, &st) == nil &&
		st.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0 &&
		unix.Fstatfs(int(f.Fd()), &fs) == nil && isCover(fs)
	return !isCovered
}

// cover has a process of ours make the mounts: an ordinary user can mount only
// from within the sandbox's user namespace. It stays out of the PID namespace,
// so the sandbox cannot name it.
func (s *sandbox) cover(covers []cover) error {
	if s == nil || len(covers) == 0 {
		return nil
	}
	var said bytes.Buffer
	cmd := &exec.Cmd{
		Args: []string{Verb}, Env: []string{confine.JoinEnv(reexec.FirstFile, reexec.FirstFile+1)},
		Stderr: &said,
	}
	for _, name := range []string{"ns/user", "ns/mnt"} {
		ns, err := os.Open(s.proc(name))
		if err != nil {
			return err
		}
		defer ns.Close()
		cmd.ExtraFiles = append(cmd.ExtraFiles, ns)
	}
	p, err := reexec.Start(cmd)
	if err != nil {
		return err
	}
	if err := errors.Join(reexec.Tell(p, covers), p.Wait()); err != nil {
		return fmt.Errorf("%w: %s", err, strings.TrimSpace(strings.TrimPrefix(said.String(), "aisb-runtime: ")))
	}
	return nil
}

// Cover is the process that cover starts.
func Cover() error {
	covers, _, err := reexec.Receive[[]cover]()
	if err != nil {
		return err
	}
	// Root comes as a user that the namespace does not know, who can own no file.
	if err := errors.Join(unix.Setresgid(0, 0, 0), unix.Setresuid(0, 0, 0)); err != nil {
		return err
	}
	for _, c := range covers {
		if err := c.mount(); err != nil && !safefs.IsAbsent(err) {
			return fmt.Errorf("mount on %s: %w", c.Path, err)
		}
	}
	return nil
}

func (c cover) mount() error {
	target, err := lookUp("/", c.Path)
	if err != nil {
		return err
	}
	defer target.Close()
	var mount int
	if c.Hide {
		mount, err = emptyLike(target)
	} else {
		mount, err = unix.OpenTree(int(target.Fd()), "",
			unix.OPEN_TREE_CLONE|unix.AT_RECURSIVE|unix.AT_EMPTY_PATH|unix.OPEN_TREE_CLOEXEC)
	}
	if err != nil {
		return err
	}
	defer unix.Close(mount)
	if !c.Writable {
		if err := unix.MountSetattr(mount, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE,
			&unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err != nil {
			return err
		}
	}
	return unix.MoveMount(mount, "", int(target.Fd()), "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
}

// emptyLike returns a mount of an empty directory, a socket with no listener, or an empty regular file:
// /dev/null in a project would make git add -A fail.
func emptyLike(target *os.File) (mount int, err error) {
	info, err := target.Stat()
	if err != nil {
		return 0, err
	}
	context, err := unix.Fsopen("tmpfs", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return 0, err
	}
	defer unix.Close(context)
	// A mask is known by its size of one block.
	if err := errors.Join(unix.FsconfigSetString(context, "nr_blocks", "1"),
		unix.FsconfigSetString(context, "mode", "755"), unix.FsconfigCreate(context)); err != nil {
		return 0, err
	}
	top, err := unix.Fsmount(context, unix.FSMOUNT_CLOEXEC, 0)
	if err != nil || info.IsDir() {
		return top, err
	}
	defer unix.Close(top)
	mode := uint32(unix.S_IFREG | 0o644)
	if info.Mode()&os.ModeSocket != 0 {
		mode = unix.S_IFSOCK | 0o644
	}
	if err := unix.Mknodat(top, "empty", mode, 0); err != nil {
		return 0, err
	}
	// Before Linux 6.15 only an attached mount can be cloned, so it spends a
	// moment on a directory that is empty anyway.
	if err := unix.MoveMount(top, "", unix.AT_FDCWD, SpareDir, unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
		return 0, err
	}
	mount, err = unix.OpenTree(top, "empty", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	return mount, errors.Join(err, unix.Fchdir(top), unix.Unmount(".", unix.MNT_DETACH))
}
