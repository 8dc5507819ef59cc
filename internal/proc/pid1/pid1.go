// Package pid1 is what runs inside a sandbox before its command does.
//
// libcontainer needs uid 0 to be mapped, and an ordinary user can map only one
// uid. So the container's user namespace has uid 0 alone, PID 1 lives there, and
// commands run in a nested namespace that calls the same user 1000:
//
//	libcontainer -> PID 1 -> (fork, new user namespace)   -> the command
//	                PID 1 -> (fork, join that namespace)  -> an exec's command
//	libcontainer ----------> (join that namespace)        -> that of an exec that PID 1 cannot fork
//
// Entering a user namespace grants every capability in it, and the container's
// filter must allow the calls that do so. enter.c takes both back.
//
// The steps inside are C, and run before this binary would boot Go. That takes no time,
// and no thread that a fork bomb could deny them. The Go files are the side of their callers.
package pid1

// #cgo CFLAGS: -Wall
// #include "pid1.h"
import "C"

import (
	"fmt"
	"os"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// Path is where a sandbox shows our binary, read-only.
const Path = "/run/aisb/init"

// ImagePath is Path for an image. Its root can be written, so a directory on the
// way could be renamed, and the next exec would start in another program.
const ImagePath = "/dev/aisb-init"

// PathIn returns where the sandbox of a spec shows our binary.
func PathIn(s *specs.Spec) string {
	if slices.ContainsFunc(s.Mounts, func(m specs.Mount) bool { return m.Destination == ImagePath }) {
		return ImagePath
	}
	return Path
}

// Idle returns the command of a detached sandbox that was given none. Nothing is
// run for it: PID 1 itself waits, which "kill -9 -1" inside does not reach.
func Idle() []string { return []string{Path, "idle"} }

// What PID 1 writes to its caller.
const (
	// Ready says that signals are now forwarded.
	Ready byte = C.TELL_READY
	// Suspended says that the command has a terminal and was stopped.
	Suspended byte = C.TELL_SUSPENDED
)

// StatusFailed is the exit status of a sandbox that could not start.
const StatusFailed = C.STATUS_FAILED

// usernsFD is where PID 1 holds the nested namespace for an exec to find.
const usernsFD = C.USERNS_FD

// Forwarded are the signals that are passed on to a command.
var Forwarded = []os.Signal{
	unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM,
	unix.SIGWINCH, unix.SIGTSTP, unix.SIGCONT,
}

// Workspace returns a path to the workspace as the sandbox with that PID 1 sees
// it. PID 1 never changes directory, and no rename can make this lead elsewhere.
func Workspace(pid int) string { return fmt.Sprintf("/proc/%d/cwd", pid) }
