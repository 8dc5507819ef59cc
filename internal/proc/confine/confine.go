// Package confine takes privileges away from the calling process, and lets a
// new process enter namespaces before it has threads.
package confine

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
	"kernel.org/pub/linux/libs/security/libcap/psx"
)

// Capabilities is a set of capabilities, one bit each.
type Capabilities uint64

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
