// Package confine takes privileges away from the calling process, and lets a
// new process enter namespaces before it has threads.
package confine

import (
	"errors"
	"fmt"
	"runtime"
	"unsafe"

	"github.com/opencontainers/runc/libcontainer/seccomp"
	"github.com/opencontainers/runc/libcontainer/specconv"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
	"kernel.org/pub/linux/libs/security/libcap/psx"
)

// Capabilities is a set of capabilities, one bit each.
type Capabilities uint64

// Scope makes a system call on the threads that are to be confined.
type Scope func(trap, a1, a2, a3, a4, a5, a6 uintptr) (r1, r2 uintptr, err unix.Errno)

var (
	// Process is every thread. It needs /proc to find them.
	Process Scope = psx.Syscall6
	// Thread is the calling thread, which is enough just before an exec.
	Thread Scope = unix.RawSyscall6
)

// Prctl sets one option.
func (s Scope) Prctl(option int, value uintptr) error {
	if _, _, errno := s(unix.SYS_PRCTL, uintptr(option), value, 0, 0, 0, 0); errno != 0 {
		return fmt.Errorf("prctl %d: %w", option, errno)
	}
	return nil
}

// Bound drops from the bounding set all that is not in keep. It needs CAP_SETPCAP.
func (s Scope) Bound(keep Capabilities) error {
	for c := uintptr(0); ; c++ {
		held, err := unix.PrctlRetInt(unix.PR_CAPBSET_READ, c, 0, 0, 0)
		if errors.Is(err, unix.EINVAL) { // past the kernel's last capability
			return nil
		}
		if err == nil && held == 1 && keep&(1<<c) == 0 {
			err = s.Prctl(unix.PR_CAPBSET_DROP, c)
		}
		if err != nil {
			return fmt.Errorf("drop capability %d: %w", c, err)
		}
	}
}

// Keep leaves keep permitted and effective, and nothing to inherit.
func (s Scope) Keep(keep Capabilities) error {
	low, high := uint32(keep), uint32(keep>>32)
	header := &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	data := &[2]unix.CapUserData{{Effective: low, Permitted: low}, {Effective: high, Permitted: high}}
	// Pinning moves both off the stack, where an integer address could go stale.
	var pinned runtime.Pinner
	pinned.Pin(header)
	pinned.Pin(data)
	defer pinned.Unpin()
	if _, _, errno := s(unix.SYS_CAPSET, uintptr(unsafe.Pointer(header)), uintptr(unsafe.Pointer(data)), 0, 0, 0, 0); errno != 0 {
		return fmt.Errorf("capset: %w", errno)
	}
	return nil
}

// Filter adds a seccomp filter to every thread. It needs no-new-privileges.
func Filter(profile *specs.LinuxSeccomp) error {
	config, err := specconv.SetupSeccomp(profile)
	if err == nil {
		_, err = seccomp.InitSeccomp(config)
	}
	if err != nil {
		return fmt.Errorf("load a seccomp filter: %w", err)
	}
	return nil
}
