// Package pid1 is what runs inside a sandbox before its command does.
//
// libcontainer needs uid 0 to be mapped, and an ordinary user can map only one
// uid. So the container's user namespace has uid 0 alone, PID 1 lives there, and
// the command runs in a nested namespace that calls the same user 1000:
//
//	libcontainer -> pid1 -> (fork, new user namespace) -> enter -> command
//	libcontainer ---------> (join that namespace)      -> enter -> an exec's command
//
// Entering a user namespace grants every capability in it, and the container's
// filter must allow the calls that do so. The enter step takes both back.
package pid1

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/aisb-runtime/aisb-runtime/internal/proc/confine"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/reexec"
)

// Path is where a sandbox shows our binary, read-only.
const Path = "/run/aisb/init"

// The first arguments that select a step.
const (
	VerbInit  = "pid1"
	VerbEnter = "enter"
	// VerbIdle is the command of a detached sandbox that was given none.
	VerbIdle = "idle"
)

// What PID 1 writes to its caller.
const (
	// Ready says that signals are now forwarded.
	Ready byte = 'r'
	// Suspended says that the command was stopped from its terminal.
	Suspended byte = 'z'
)

// Exit statuses, as in a shell.
const (
	StatusFailed        = 125
	statusNotExecutable = 126
	statusNotFound      = 127
)

// oneCPU keeps our threads few, since they count against the process limit.
const oneCPU = "GOMAXPROCS=1"

// usernsFD is where PID 1 holds the nested namespace for an exec to find.
const usernsFD = 63

// command is what both steps are told. The environment travels here, not as
// theirs, so that nothing in it can affect them while they hold capabilities.
type command struct {
	Process *specs.Process
	// These are descriptors, or 0.
	Stderr, Caller, Exit int
	Detach               bool
}

// Launch says how to start a command in a sandbox.
type Launch struct {
	Process *specs.Process
	// Files are passed on to the command as descriptors 3 and up.
	Files []*os.File
	// Stderr, if set, replaces the terminal as standard error.
	Stderr *os.File
	// Exit, if set, is where PID 1 leaves an [Exit].
	Exit *os.File
	// Detach lets the sandbox outlive its caller, who calls [AwaitLaunch].
	Detach bool
}

// Init returns the process and the descriptors that libcontainer must start
// for l to run under our PID 1. When the other end of caller closes, so does
// the sandbox.
func (l Launch) Init(caller *os.File) (*specs.Process, []*os.File, error) {
	p, extra, err := l.wrap(VerbInit, caller)
	if err == nil {
		// SETFCAP to map uid 0 into the nested namespace; SETPCAP to drop both.
		caps := []string{"CAP_SETFCAP", "CAP_SETPCAP"}
		p.Capabilities = &specs.LinuxCapabilities{Bounding: caps, Effective: caps, Permitted: caps}
		p.Env = append(p.Env, confine.Nesting, confine.Forgoing)
	}
	return p, extra, err
}

// Exec is Init for a further command beside the PID 1 that has pid on the host.
func (l Launch) Exec(pid int) (*specs.Process, []*os.File, error) {
	userns, err := openUserns(pid)
	if err != nil {
		return nil, nil, err
	}
	p, extra, err := l.wrap(VerbEnter, nil)
	if err != nil {
		return nil, nil, err
	}
	p.Env = append(p.Env, confine.Joining(reexec.FirstFile+len(extra)))
	return p, append(extra, userns), nil
}

func (l Launch) wrap(verb string, caller *os.File) (*specs.Process, []*os.File, error) {
	extra := slices.Clone(l.Files)
	pass := func(f *os.File) int {
		if f == nil {
			return 0
		}
		extra = append(extra, f)
		return reexec.FirstFile + len(extra) - 1
	}
	config, err := reexec.Pack(command{l.Process, pass(l.Stderr), pass(caller), pass(l.Exit), l.Detach})
	if err != nil {
		return nil, nil, err
	}
	p := *l.Process
	p.Args, p.Env = []string{Path, verb, strconv.Itoa(pass(config))}, []string{oneCPU, "HOME=/"}
	p.User, p.Capabilities = specs.User{Umask: p.User.Umask}, &specs.LinuxCapabilities{}
	return &p, extra, nil
}

// Workspace returns a path to the workspace as the sandbox with that PID 1 sees
// it. PID 1 never changes directory, and no rename can make this lead elsewhere.
func Workspace(pid int) string { return fmt.Sprintf("/proc/%d/cwd", pid) }

// openUserns waits a little, since PID 1 makes the namespace just after the
// container starts to count as running.
func openUserns(pid int) (f *os.File, err error) {
	for range 1000 {
		if f, err = os.Open(fmt.Sprintf("/proc/%d/fd/%d", pid, usernsFD)); err == nil {
			return f, nil
		}
		time.Sleep(5 * time.Millisecond)
	}
	return nil, fmt.Errorf("open the sandbox's user namespace: %w", err)
}

// readCommand reads the command from the descriptor that arg names.
func readCommand(arg string) (command, error) {
	fd, err := strconv.Atoi(arg)
	if err != nil {
		return command{}, err
	}
	f := os.NewFile(uintptr(fd), "config")
	defer f.Close()
	return reexec.Unpack[command](f)
}
