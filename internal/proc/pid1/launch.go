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
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/opencontainers/runc/libcontainer/utils"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/proc/confine"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/reexec"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/bytejson"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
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

// setIDVariable tells a step to allow set-user-id files. It loads its filter before it reads its command.
const setIDVariable = "_AISB_SETID"

// The first arguments that select a step.
const (
	VerbInit  = "pid1"
	VerbEnter = "enter"
)

// Idle returns the command of a detached sandbox that was given none. Nothing is
// run for it: PID 1 itself waits, which "kill -9 -1" inside does not reach.
func Idle() []string { return []string{Path, "idle"} }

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
	ManyUsers            bool
}

func (c command) isIdle() bool { return slices.Equal(c.Process.Args, Idle()) }

// Launch says how to start a command in a sandbox.
type Launch struct {
	// Plan is the sandbox's.
	Plan    *spec.Plan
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
	c, extra := l.command(caller)
	config, err := reexec.Pack(c)
	if err != nil {
		return nil, nil, err
	}
	p := l.step(VerbInit, extra.add(config))
	// SETFCAP to map uid 0 into the nested namespace; SETPCAP to drop both.
	caps := []string{"CAP_SETFCAP", "CAP_SETPCAP"}
	if c.ManyUsers {
		caps = append(caps, "CAP_SETUID", "CAP_SETGID") // to map the others
	}
	p.Capabilities = &specs.LinuxCapabilities{Bounding: caps, Effective: caps, Permitted: caps}
	p.Env = append(p.Env, confine.Nesting, confine.Forgoing)
	return p, extra, nil
}

// Deliver gives the enter step that was started as pid its command, and reports whether
// the step lived to run it. The caller must have closed the step's descriptors.
type Deliver func(pid int) bool

// Exec is Init for a further command beside the PID 1 that has pid on the host.
func (l Launch) Exec(pid int) (*specs.Process, []*os.File, Deliver, error) {
	c, extra := l.command(nil)
	message, err := bytejson.Marshal(c)
	if err != nil {
		return nil, nil, nil, err
	}
	userns, err := openUserns(pid)
	if err != nil {
		return nil, nil, nil, err
	}
	ours, theirs, err := utils.NewSockPair("command")
	if err != nil {
		userns.Close()
		return nil, nil, nil, err
	}
	p := l.step(VerbEnter, extra.add(theirs))
	p.Env = append(p.Env, confine.Joining(extra.add(userns)))
	return p, extra, func(step int) bool { return deliver(ours, message) && !diedAs(step, p.Args[0]) }, nil
}

// deliver relies on the kernel to reset a socket whose peer closes with data unread.
func deliver(socket *os.File, message []byte) bool {
	defer socket.Close()
	if _, err := socket.Write(message); err != nil {
		return false
	}
	_, err := socket.Read(make([]byte, 1))
	return errors.Is(err, io.EOF)
}

// diedAs reports whether a child of ours is exiting without having run another program.
func diedAs(pid int, program string) bool {
	const exiting, flagsField = 0x4, 6
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)) // it is there until we reap it
	_, rest, same := strings.Cut(string(stat), "("+path.Base(program)+") ")
	fields := strings.Fields(rest)
	if !same || len(fields) <= flagsField {
		return false
	}
	flags, _ := strconv.ParseUint(fields[flagsField], 10, 64)
	return flags&exiting != 0
}

// descriptors are what a step inherits beyond its standard streams.
type descriptors []*os.File

// add returns the number that f will have, or 0 if f is nil.
func (d *descriptors) add(f *os.File) int {
	if f == nil {
		return 0
	}
	*d = append(*d, f)
	return reexec.FirstFile + len(*d) - 1
}

func (l Launch) command(caller *os.File) (command, descriptors) {
	extra := descriptors(slices.Clone(l.Files))
	c := command{Process: l.Process, Detach: l.Detach, ManyUsers: spec.IDsOf(l.Plan.Spec).Many()}
	c.Stderr = extra.add(l.Stderr)
	c.Caller = extra.add(caller)
	c.Exit = extra.add(l.Exit)
	return c, extra
}

// step returns the process for one of our steps, which reads its command from configFD.
func (l Launch) step(verb string, configFD int) *specs.Process {
	p := *l.Process
	p.Args = []string{PathIn(l.Plan.Spec), verb, strconv.Itoa(configFD)}
	p.Env = []string{oneCPU, "HOME=/"}
	if l.Plan.AllowsSetID() {
		p.Env = append(p.Env, setIDVariable+"=1")
	}
	p.User = specs.User{Umask: p.User.Umask}
	p.Capabilities = &specs.LinuxCapabilities{}
	return &p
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

// readCommand reads the command from the descriptor that arg names. That stays
// open until the exec, so that a client which waits on it learns if we die first.
func readCommand(arg string) (command, error) {
	fd, err := strconv.Atoi(arg)
	if err != nil {
		return command{}, err
	}
	unix.CloseOnExec(fd)
	commandFile = os.NewFile(uintptr(fd), "config")
	return reexec.Unpack[command](commandFile)
}

// commandFile is kept from the garbage collector, which would close it.
var commandFile *os.File
