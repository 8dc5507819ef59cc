package view

/*
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

// From linux/mount.h, which cannot be included beside every libc's sys/mount.h.
enum { TREE_CLONE = 1, FROM_FD = 0x4, TO_FD = 0x40, ATTR_RDONLY = 1, SYS_MOUNT_SETATTR = 442 };

struct job {
	int user, mount, device, target, read_only, error;
	const char *path, *options;
};

static int mount_fuse(struct job *j)
{
	// The kernel wants the device opened in the user namespace that mounts it.
	int fd = open("/dev/fuse", O_RDWR | O_CLOEXEC), moved;

	if (fd < 0)
		return -1;
	moved = dup3(fd, j->device, O_CLOEXEC);
	close(fd);
	if (moved < 0 || setns(j->mount, CLONE_NEWNS) < 0)
		return -1;
	return mount("git", j->path, "fuse.aisb", MS_NOSUID | MS_NODEV, j->options);
}

static int bind_view(struct job *j)
{
	uint64_t attr[4] = { j->read_only ? ATTR_RDONLY : 0 };
	int tree;

	// If our parent is killed while we wait for its answer, the connection must end.
	close(j->device);
	if (setns(j->mount, CLONE_NEWNS) < 0 || (tree = syscall(SYS_open_tree, AT_FDCWD, j->path, TREE_CLONE)) < 0)
		return -1;
	if (syscall(SYS_MOUNT_SETATTR, tree, "", AT_EMPTY_PATH, attr, sizeof(attr)) < 0)
		return -1;
	return syscall(SYS_move_mount, tree, "", j->target, "", FROM_FD | TO_FD);
}

static int child(void *arg)
{
	struct job *j = arg;

	if ((j->user >= 0 && setns(j->user, CLONE_NEWUSER) < 0) || (j->options ? mount_fuse(j) : bind_view(j)) < 0)
		j->error = errno;
	else
		j->error = 0;
	return 0;
}

// Only a process with one thread can enter a user namespace. One that shares our
// memory takes a tenth of a millisecond, where a new Go process takes seven.
static int in_namespaces(struct job j)
{
	_Alignas(16) char stack[32 << 10];
	sigset_t all, old;
	int pid;

	j.error = EINTR;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	pid = clone(child, stack + sizeof(stack), CLONE_VM | CLONE_VFORK | (j.options ? CLONE_FILES : 0), &j);
	if (pid < 0)
		j.error = errno;
	else
		waitpid(pid, NULL, __WCLONE);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	return j.error;
}
*/
import "C"

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/repo"
)

// Root is an empty directory that a sandbox with a view must have.
const Root = "/run/aisb/git"

// IsAvailable reports whether this user can have a view.
func IsAvailable() bool {
	device, err := os.OpenFile("/dev/fuse", os.O_RDWR, 0)
	if err != nil {
		return false
	}
	defer device.Close()
	var st unix.Stat_t
	return unix.Fstat(int(device.Fd()), &st) == nil && st.Rdev == unix.Mkdev(10, 229)
}

// Point is where a sandbox has a repository.
type Point struct {
	// Repository is its number.
	Repository int `json:"repository"`
	// Path is inside. ID is that of the directory to be covered there.
	Path     string `json:"path"`
	ID       string `json:"id"`
	Writable bool   `json:"writable,omitempty"`
}

// Mount mounts the views of so many repositories in the sandbox whose first
// process is pid. Whatever uses them waits until [Serve] is given the device.
//
// Root mounts from its own user namespace, and anyone else from the sandbox's, so
// that in each case cp can look in. owner is the sandbox's user as that knows it.
func Mount(pid, repositories int, points []Point, owner fuse.Owner) (_ *os.File, err error) {
	device, err := os.Open(os.DevNull) // to hold a number for it
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			device.Close()
		}
	}()
	job := C.struct_job{user: -1, device: C.int(device.Fd())}
	options := fmt.Sprintf("fd=%d,rootmode=40000,user_id=0,group_id=0,max_read=%d", device.Fd(), maxTransfer)
	namespaces := map[string]*C.int{"ns/mnt": &job.mount, "ns/user": &job.user}
	if os.Geteuid() == 0 {
		options += ",allow_other"
		delete(namespaces, "ns/user")
	}
	for name, fd := range namespaces {
		ns, err := os.Open(fmt.Sprintf("/proc/%d/%s", pid, name))
		if err != nil {
			return nil, err
		}
		defer ns.Close()
		*fd = C.int(ns.Fd())
	}
	if err := run(job, Root, options); err != nil {
		return nil, fmt.Errorf("mount FUSE: %w", err)
	}
	// Each mount looks up a directory, so for this moment we serve them ourselves.
	stop, served := make(chan struct{}), make(chan error)
	go func() { served <- serve(device, newFileSystem(owner, make([]*union, repositories)), stop) }()
	for _, point := range points {
		if err = bind(job, pid, point); err != nil {
			err = fmt.Errorf("mount on %s: %w", point.Path, err)
			break
		}
	}
	close(stop)
	return device, errors.Join(err, <-served)
}

func bind(job C.struct_job, pid int, point Point) error {
	root, err := os.OpenFile(fmt.Sprintf("/proc/%d/root", pid), unix.O_PATH, 0)
	if err != nil {
		return err
	}
	defer root.Close()
	target, err := unix.Openat2(int(root.Fd()), point.Path, &unix.OpenHow{
		Flags:   unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_SYMLINKS,
	})
	if err != nil {
		return repo.IfPresent(err) // another mount hides it
	}
	defer unix.Close(target)
	if id, err := repo.Identify(target, ""); err != nil || id != point.ID {
		return err // another mount has taken its place
	}
	job.target = C.int(target)
	if !point.Writable {
		job.read_only = 1
	}
	return run(job, fmt.Sprint(Root, "/", point.Repository), "")
}

func run(job C.struct_job, path, options string) error {
	job.path = C.CString(path)
	defer C.free(unsafe.Pointer(job.path))
	if options != "" {
		job.options = C.CString(options)
		defer C.free(unsafe.Pointer(job.options))
	}
	if errno := C.in_namespaces(job); errno != 0 {
		return unix.Errno(errno)
	}
	return nil
}
