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

// Bound drops from the calling thread's bounding set all that is not in keep,
// which is enough just before an exec. It needs CAP_SETPCAP.
func Bound(keep Capabilities) error {
	for c := uintptr(0); ; c++ {
		if keep&(1<<c) != 0 {
			continue
		}
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, c, 0, 0, 0); errors.Is(err, unix.EINVAL) {
			return nil // past the kernel's last capability
		} else if err != nil {
			return fmt.Errorf("drop capability %d: %w", c, err)
		}
	}
}

// Keep leaves every thread with keep permitted and effective, and nothing to
// inherit. It needs /proc to find the threads.
func Keep(keep Capabilities) error {
	low, high := uint32(keep), uint32(keep>>32)
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	data := [2]unix.CapUserData{{Effective: low, Permitted: low}, {Effective: high, Permitted: high}}
	if _, _, errno := psx.Syscall3(unix.SYS_CAPSET, uintptr(unsafe.Pointer(&header)), uintptr(unsafe.Pointer(&data)), 0); errno != 0 {
		return os.NewSyscallError("capset", errno)
	}
	return nil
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
