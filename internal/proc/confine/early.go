package confine

// #cgo CFLAGS: -Wall
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// NoPrivilegesEnv is the variable that makes a new process of this binary start with an
// empty bounding set and no-new-privileges. It holds on to the capabilities
// that it has, also across a change of uid, until it calls [Keep].
const NoPrivilegesEnv = "_AISB_NO_PRIVILEGES=1"

// WatchdogEnv is the variable that makes a new process of this binary do one thing:
// when the pipe at its descriptor 3 loses its reader, it kills the pidfd at 4.
const WatchdogEnv = "_AISB_WATCHDOG=1"

const unshareVar, carryVar, hintVar = "_AISB_UNSHARE", "_AISB_CARRY", "_AISB_HINT"

// OuterUID is the variable that tells libcontainer, in a user namespace, as whom to
// log in to systemd. Without it, libcontainer runs busctl to find out.
const OuterUID = "ROOTLESSKIT_PARENT_EUID"

// Unshared says that this process has been through [Unshare].
var Unshared = os.Getenv(unshareVar) != ""

// WithNetwork makes [Unshare] take an empty network namespace too.
const WithNetwork = syscall.CLONE_NEWNET

// Unshare starts this process over in a mount namespace of its own, and in those that more names. An
// ordinary user also gets a user namespace, and there can mount, and can use all
// their files whatever the modes. Once it has started over, Unshare returns.
func Unshare(more int) error { return UnshareCarrying(more, spec.User{}, nil) }

// UnshareEnv returns the variables that make a new process of this binary start as after [Unshare].
// Unless first is zero, an ordinary user's subordinate ids are mapped from there on.
func UnshareEnv(more int, first spec.User) []string {
	if os.Geteuid() == 0 {
		return []string{fmt.Sprint(unshareVar, "=", syscall.CLONE_NEWNS|more)}
	}
	entry := fmt.Sprint(unshareVar, "=", syscall.CLONE_NEWNS|syscall.CLONE_NEWUSER|more)
	if first != (spec.User{}) {
		entry += fmt.Sprintf(" %d %d %d", first.UID, first.GID, spec.Subordinates)
	}
	advice := cmp.Or(host.UsernsAdvice(), "aisb-runtime doctor looks for the cause")
	return []string{entry, hintVar + "=" + advice, fmt.Sprint(OuterUID, "=", os.Geteuid())}
}

// UnshareCarrying is Unshare for a process that has read something which cannot be read
// twice, and has put that in a file. [Carried] returns the file. first is as in [UnshareEnv].
func UnshareCarrying(more int, first spec.User, f *os.File) error {
	if Unshared {
		return forget()
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	env := append(os.Environ(), UnshareEnv(more, first)...)
	if f != nil {
		fd, err := syscall.Dup(int(f.Fd())) // which is not closed by the exec
		if err != nil {
			return os.NewSyscallError("dup", err)
		}
		env = append(env, fmt.Sprint(carryVar, "=", fd))
	}
	return os.NewSyscallError("exec", syscall.Exec(self, os.Args, env))
}

// Carried returns the file that was given to [UnshareCarrying], or nil.
func Carried() *os.File {
	fd, err := strconv.Atoi(os.Getenv(carryVar))
	if !Unshared || err != nil {
		return nil
	}
	_ = forget() // the names are valid
	return os.NewFile(uintptr(fd), "carried")
}

// forget keeps the programs that we run from acting on our variables.
func forget() error {
	return errors.Join(os.Unsetenv(unshareVar), os.Unsetenv(carryVar), os.Unsetenv(hintVar))
}

// JoinEnv returns the variable that makes a new process of this binary enter
// the namespaces that it inherits as fds, in order.
func JoinEnv(fds ...int) string {
	return "_AISB_JOIN=" + strings.Trim(fmt.Sprint(fds), "[]")
}
