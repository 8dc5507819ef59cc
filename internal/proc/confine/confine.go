// Package confine takes privileges away from the calling process, and lets a
// new process enter namespaces before it has threads.
package confine

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
	"kernel.org/pub/linux/libs/security/libcap/psx"
)

// Capabilities is a set of capabilities, one bit each.
type Capabilities uint64

// Limit leaves the calling thread keep, and bounds it by keep. That is enough
// just before an exec, which ends the other threads. It needs CAP_SETPCAP.
func Limit(keep Capabilities) error {
	for c := uintptr(0); ; c++ {
		if keep&(1<<c) != 0 {
			continue
		}
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, c, 0, 0, 0); errors.Is(err, unix.EINVAL) {
			break // past the kernel's last capability
		} else if err != nil {
			return fmt.Errorf("drop capability %d: %w", c, err)
		}
	}
	header, data := keep.encode()
	return os.NewSyscallError("capset", unix.Capset(header, &data[0]))
}

// Keep leaves every thread keep. It needs /proc to find them.
func Keep(keep Capabilities) error {
	header, data := keep.encode()
	_, _, errno := psx.Syscall3(unix.SYS_CAPSET, uintptr(unsafe.Pointer(header)), uintptr(unsafe.Pointer(data)), 0)
	if errno != 0 {
		return os.NewSyscallError("capset", errno)
	}
	return nil
}

// encode makes c permitted and effective, with nothing to inherit.
func (c Capabilities) encode() (*unix.CapUserHeader, *[2]unix.CapUserData) {
	low, high := uint32(c), uint32(c>>32)
	return &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3},
		&[2]unix.CapUserData{{Effective: low, Permitted: low}, {Effective: high, Permitted: high}}
}

// Hide keeps other processes of the same user from tracing or reading this one.
func Hide() error {
	return os.NewSyscallError("prctl(PR_SET_DUMPABLE)", unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0))
}

// Filter is a seccomp filter for one of our own processes.
type Filter struct {
	// Default is the error for a call that no rule matches; 0 allows it.
	Default unix.Errno
	Rules   []Rule
}

// Rule gives an error, or with 0 a pass, to the calls whose arguments all match.
type Rule struct {
	Calls []string
	Errno unix.Errno
	Args  []Arg
}

// Arg matches an argument whose bits under Mask are Value.
type Arg struct {
	Index       uint
	Mask, Value uint64
}

// Become gives the calling thread a user and groups. Like [Limit], it is for just before an exec.
func Become(uid, gid uint32, groups []uint32) error {
	list := make([]int, len(groups))
	for i, group := range groups {
		list[i] = int(group)
	}
	if err := unix.Setgroups(list); err != nil {
		return os.NewSyscallError("setgroups", err)
	}
	for _, call := range [][2]uintptr{{unix.SYS_SETRESGID, uintptr(gid)}, {unix.SYS_SETRESUID, uintptr(uid)}} {
		if _, _, errno := unix.RawSyscall(call[0], call[1], call[1], call[1]); errno != 0 {
			return fmt.Errorf("become %d:%d: %w", uid, gid, errno)
		}
	}
	return nil
}
