package gateproc

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/confine"
	"github.com/aisb-runtime/aisb-runtime/internal/helper"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/fence"
)

// gateID is the uid and gid of a gate that root started. It lies in a range
// that neither distributions nor systemd hand out.
const gateID = 2_000_000_001

// Serve is the gate process. It returns when its last container has ended.
func Serve() error {
	c, err := helper.Begin[config]()
	if err != nil {
		return err
	}
	netns, lease := helper.File(fileNetns, "netns"), helper.File(fileLease, "lease")
	if !c.Network.Mode.Gated() {
		if err := fence.Seal(netns); err != nil {
			return err
		}
		return reportReady()
	}

	gate, err := Configure(c.Network, c.HostAddrs)
	if err != nil {
		return err
	}
	if gate.Log, err = os.OpenFile(c.Log, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600); err != nil {
		return err
	}
	sockets, err := fence.Raise(netns, fence.Options{Shared: c.Network.Shared, HostPorts: c.Network.HostPorts})
	if err != nil {
		return err
	}
	netns.Close()
	var keep confine.Capabilities
	if c.Network.Shared {
		gate.Mark, keep = fence.GateMark, 1<<unix.CAP_NET_RAW // to set the mark
	}
	if err := errors.Join(shed(c, keep), checkMark(gate.Mark)); err != nil {
		return err
	}
	if err := reportReady(); err != nil {
		return err
	}

	done := make(chan error, 2)
	go func() { done <- netgate.New(gate).Serve(sockets) }()
	go func() { done <- lockByte(lease, byteMembers, unix.F_WRLCK) }()
	return <-done
}

// reportReady ends the report that startGate reads, by putting the null device
// of standard output in its place.
func reportReady() error {
	if _, err := os.Stderr.WriteString(ready); err != nil {
		return err
	}
	return unix.Dup3(unix.Stdout, unix.Stderr, 0)
}

// shed leaves the gate an empty root, no capability but keep, a uid of its own
// where it can have one, and only the system calls that it needs.
func shed(c config, keep confine.Capabilities) error {
	_ = time.Local.String() // loads the zone while there are files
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
		go func() { jailed <- enterEmptyRoot(c.Scratch) }()
		if err := <-jailed; err != nil {
			result <- err
			return
		}
		result <- dropPrivileges(c.Privileged, keep)
	}()
	if err := <-result; err != nil {
		return fmt.Errorf("confine the gate: %w", err)
	}
	return confine.Filter(gateFilter())
}

// enterEmptyRoot makes the root a removed directory, in which nothing can be made.
func enterEmptyRoot(scratch string) error {
	dir, err := os.MkdirTemp(scratch, "root")
	if err != nil {
		return err
	}
	if err := errors.Join(os.Chdir(dir), os.Remove(dir)); err != nil {
		return err
	}
	return os.NewSyscallError("chroot", unix.Chroot("."))
}

func dropPrivileges(changeUser bool, keep confine.Capabilities) error {
	all := confine.Process
	err := errors.Join(all.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1), all.Bound(0))
	if changeUser {
		err = errors.Join(err, all.Prctl(unix.PR_SET_KEEPCAPS, 1),
			unix.Setgroups(nil), unix.Setresgid(gateID, gateID, gateID), unix.Setresuid(gateID, gateID, gateID))
	}
	return errors.Join(err, all.Keep(keep), confine.Thread.Prctl(unix.PR_SET_DUMPABLE, 0))
}

// checkMark fails the start where every dial would fail later.
func checkMark(mark uint32) error {
	if mark == 0 {
		return nil
	}
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("socket", err)
	}
	defer unix.Close(fd)
	if err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_MARK, int(mark)); err != nil {
		return fmt.Errorf("mark the gate's sockets: %w\nhint: running under an engine needs Linux 5.17 or newer", err)
	}
	return nil
}

// gateFilter allows what the Go runtime and a relay need: no file, no program,
// no other process and no Unix socket.
func gateFilter() *specs.LinuxSeccomp {
	allow := func(name string, args ...specs.LinuxSeccompArg) specs.LinuxSyscall {
		return specs.LinuxSyscall{Names: []string{name}, Action: specs.ActAllow, Args: args}
	}
	is := func(index uint, value int) specs.LinuxSeccompArg {
		return specs.LinuxSeccompArg{Index: index, Op: specs.OpEqualTo, Value: uint64(value)}
	}
	masked := func(index uint, mask, value uint64) specs.LinuxSeccompArg {
		return specs.LinuxSeccompArg{Index: index, Op: specs.OpMaskedEqual, Value: mask, ValueTwo: value}
	}
	calls := []specs.LinuxSyscall{{
		Action: specs.ActAllow,
		Names: []string{
			"accept4", "bind", "connect", "getpeername", "getsockname", "getsockopt", "setsockopt", "shutdown",
			"recvfrom", "recvmsg", "sendmsg", "sendto",
			"close", "dup3", "fcntl", "fstat", "lseek", "pipe2", "pread64", "read", "splice", "write", "writev",
			"epoll_create1", "epoll_ctl", "epoll_pwait", "epoll_wait", "eventfd2", "poll", "ppoll",
			"brk", "madvise", "mmap", "mprotect", "munmap",
			"clock_gettime", "clock_nanosleep", "exit", "exit_group", "futex", "getpid", "getrandom", "gettid",
			"nanosleep", "restart_syscall", "rseq", "rt_sigaction", "rt_sigprocmask", "rt_sigreturn",
			"sched_getaffinity", "sched_yield", "set_robust_list", "sigaltstack",
		},
	},
		allow("clone", masked(0, unix.CLONE_THREAD, unix.CLONE_THREAD)),
		allow("ioctl", is(1, unix.SIOCOUTQNSD)),
		allow("tgkill", is(0, os.Getpid())),
		allow("socket", is(0, unix.AF_NETLINK), is(2, unix.NETLINK_ROUTE)),
	}
	const typeMask = 0xf
	for _, family := range []int{unix.AF_INET, unix.AF_INET6} {
		for _, kind := range []uint64{unix.SOCK_STREAM, unix.SOCK_DGRAM} {
			calls = append(calls, allow("socket", is(0, family), masked(1, typeMask, kind)))
		}
	}
	// ENOSYS is what makes libc and Go fall back from newer calls.
	return &specs.LinuxSeccomp{DefaultAction: specs.ActErrno, DefaultErrnoRet: new(uint(unix.ENOSYS)), Syscalls: calls}
}
