package container

/*
#define _GNU_SOURCE
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

struct holder {
	char stack[16 << 10];
	int ends[2];
};

static int await_close(void *arg)
{
	struct holder *h = arg;
	char byte;

	syscall(SYS_close, h->ends[1]);
	return syscall(SYS_read, h->ends[0], &byte, 1);
}

// The child shares our memory: after a fork, each page would fault again when we next wrote it.
static int hold_userns(struct holder *h)
{
	sigset_t all, old;
	int pid;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	pid = clone(await_close, h->stack + sizeof h->stack, CLONE_VM | CLONE_NEWUSER | SIGCHLD, h);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	return pid;
}
*/
import "C"

import (
	"fmt"
	"os"
	"unsafe"

	"github.com/opencontainers/runc/libcontainer/configs"
	"golang.org/x/sys/unix"
)

// newUserNamespace takes a namespace from a child that exits when we close a pipe, or die.
func newUserNamespace(mapping *configs.MountIDMapping) (*os.File, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, os.NewSyscallError("pipe2", err)
	}
	defer unix.Close(ends[0])
	defer unix.Close(ends[1])
	holder := (*C.struct_holder)(C.malloc(C.sizeof_struct_holder))
	defer C.free(unsafe.Pointer(holder))
	holder.ends = [2]C.int{C.int(ends[0]), C.int(ends[1])}
	pid, err := C.hold_userns(holder)
	if pid < 0 {
		return nil, os.NewSyscallError("clone", err)
	}
	child, _ := os.FindProcess(int(pid)) // which always succeeds on Linux
	defer func() {
		_ = child.Kill()
		_, _ = child.Wait()
	}()

	dir := fmt.Sprint("/proc/", pid, "/")
	if err := writeIDMap(dir+"uid_map", mapping.UIDMappings); err != nil {
		return nil, err
	}
	if err := writeIDMap(dir+"gid_map", mapping.GIDMappings); err != nil {
		return nil, err
	}
	return os.Open(dir + "ns/user")
}

func writeIDMap(path string, ranges []configs.IDMap) error {
	var text []byte
	for _, r := range ranges {
		text = fmt.Appendln(text, r.ContainerID, r.HostID, r.Size)
	}
	return os.WriteFile(path, text, 0)
}
