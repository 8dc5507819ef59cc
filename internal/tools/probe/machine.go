package probe

import (
	"errors"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/proc/confine"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/fence"
)

// Isolate makes a command root, in namespaces that end with it.
func Isolate(attr *syscall.SysProcAttr) *syscall.SysProcAttr {
	attr.Cloneflags = unix.CLONE_NEWUSER | unix.CLONE_NEWNET | unix.CLONE_NEWNS
	attr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
	attr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	return attr
}

// Try makes an attempt in a process of its own, and returns why it failed.
func Try(args ...string) error { return try(selfCommand(args...)) }

// Isolated is Try under [Isolate].
func Isolated(args ...string) error {
	cmd := selfCommand(args...)
	cmd.SysProcAttr = Isolate(&syscall.SysProcAttr{})
	return try(cmd)
}

func try(cmd *exec.Cmd) error {
	out, err := cmd.Output()
	if _, quoted, failed := strings.Cut(string(out), Failed); failed {
		why, _ := strconv.Unquote(strings.TrimSpace(quoted)) // Run quoted it
		return errors.New(why)
	}
	if start, ok := errors.AsType[*os.PathError](err); ok {
		return start.Err
	}
	return err
}

// raiseFence fences a new network namespace, and no other.
func raiseFence(_, _ string) error {
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return err
	}
	netns, err := os.Open("/proc/thread-self/ns/net")
	if err == nil {
		_, err = fence.Raise(netns, fence.Options{Taps: true})
	}
	return err
}

func loadFilter(_, _ string) error {
	filter := confine.Filter{Rules: []confine.Rule{{Calls: []string{"uname"}, Errno: unix.EPERM}}}
	if err := filter.Load(); err != nil {
		return err
	}
	if unix.Uname(new(unix.Utsname)) == nil {
		return errors.New("a filter was loaded, and had no effect")
	}
	return nil
}
