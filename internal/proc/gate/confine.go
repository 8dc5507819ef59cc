package gate

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/proc/confine"
)

// gateID is the uid and gid of a gate that root started. It lies in a range
// that neither distributions nor systemd hand out.
const gateID = 2_000_000_001

// confineSelf leaves the gate an empty root, no capability but keep, a uid of its own
// where it can have one, and only the system calls that it needs.
func confineSelf(c config, keep confine.Capabilities) error {
	result := make(chan error)
	go func() {
		// Finding the threads to confine takes /proc, so this one keeps the
		// old root until it ends, locked, with the goroutine.
		runtime.LockOSThread()
		if err := unix.Unshare(unix.CLONE_FS); err != nil {
			result <- os.NewSyscallError("unshare", err)
			return
		}
		jailed := make(chan error)
		go func() { jailed <- enterEmptyRoot(filepath.Dir(c.Lease)) }()
		if err := <-jailed; err != nil {
			result <- err
			return
		}
		result <- dropPrivileges(c.Privileged, keep)
	}()
	if err := <-result; err != nil {
		return fmt.Errorf("confine the gate: %w", err)
	}
	filter := gateFilter()
	if c.Network.Shared { // the node agent has a pod's log emptied once it is shipped
		filter.Rules = append(filter.Rules, confine.Rule{Calls: []string{"ftruncate"}})
	}
	return filter.Load()
}

// enterEmptyRoot makes the root a removed directory, in which nothing can be made.
func enterEmptyRoot(scratch string) error {
	dir, err := os.MkdirTemp(scratch, "root")
	if err != nil {
		return err
	}
	if err := errors.Join(os.Chdir(dir), os.Remove(dir)); err != nil { // it goes in either case
		return err
	}
	return os.NewSyscallError("chroot", unix.Chroot("."))
}

func dropPrivileges(changeUser bool, keep confine.Capabilities) (err error) {
	if changeUser {
		const id = gateID
		err = errors.Join(syscall.Setgroups(nil), unix.Setresgid(id, id, id), unix.Setresuid(id, id, id))
	}
	return errors.Join(err, confine.Keep(keep), confine.Hide())
}

// gateFilter allows what the Go runtime and a relay need: no file, no program,
// no other process and no new Unix socket.
func gateFilter() confine.Filter {
	allow := func(call string, args ...confine.Arg) confine.Rule {
		return confine.Rule{Calls: []string{call}, Args: args}
	}
	is := func(index uint, value int) confine.Arg {
		return confine.Arg{Index: index, Mask: math.MaxUint32, Value: uint64(value)}
	}
	rules := []confine.Rule{
		{Calls: []string{
			"accept4", "bind", "connect", "getpeername", "getsockname", "getsockopt", "setsockopt", "shutdown",
			"recvfrom", "recvmsg", "sendmsg", "sendto",
			"close", "dup3", "fcntl", "fstat", "lseek", "pipe2", "pread64", "pwrite64", "read", "splice", "write",
			"writev",
			"epoll_create1", "epoll_ctl", "epoll_pwait", "epoll_wait", "eventfd2", "poll", "ppoll",
			"brk", "madvise", "mmap", "mprotect", "munmap",
			"clock_gettime", "clock_nanosleep", "exit", "exit_group", "futex", "getpid", "getrandom", "gettid",
			"nanosleep", "restart_syscall", "rseq", "rt_sigaction", "rt_sigprocmask", "rt_sigreturn",
			"sched_getaffinity", "sched_yield", "set_robust_list", "sigaltstack",
		}},
		allow("clone", confine.Arg{Index: 0, Mask: unix.CLONE_THREAD, Value: unix.CLONE_THREAD}),
		allow("ioctl", is(1, unix.SIOCOUTQNSD)),
		allow("tgkill", is(0, os.Getpid())),
		allow("socket", is(0, unix.AF_NETLINK), is(2, unix.NETLINK_ROUTE)),
	}
	const typeMask = 0xf
	for _, family := range []int{unix.AF_INET, unix.AF_INET6} {
		for _, kind := range []uint64{unix.SOCK_STREAM, unix.SOCK_DGRAM} {
			isKind := confine.Arg{Index: 1, Mask: typeMask, Value: kind}
			rules = append(rules, allow("socket", is(0, family), isKind))
		}
	}
	// ENOSYS is what makes libc and Go fall back from newer calls.
	return confine.Filter{Default: unix.ENOSYS, Rules: rules}
}
