package pid1

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strconv"
	"time"

	"github.com/opencontainers/runc/libcontainer/utils"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/aisb-runtime/aisb-runtime/internal/container"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/confine"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/reexec"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/bytejson"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// Launch says how to start a command in a sandbox.
type Launch struct {
	// Plan is the sandbox's.
	Plan *spec.Plan
	// Dir is the container's directory.
	Dir     string
	Process *specs.Process
	// Project, if set, is the host's directory that the sandbox works in.
	Project string
	// Files are passed on to the command as descriptors 3 and up.
	Files []*os.File
	// Stderr, if set, replaces the terminal as standard error.
	Stderr *os.File
	// Outputs are where the pipes of standard output and error lead.
	Outputs [2]Output
	// Side, if set, is a socket over which PID 1 sends a terminal that it has beside its pipes.
	Side        *os.File
	SideIsStdin bool
	// Exit, if set, is where PID 1 leaves an [Exit].
	Exit *os.File
	// Detach lets the sandbox outlive its caller, who calls [AwaitLaunch].
	Detach bool
	// FirstRelease says that the sandbox shows the binary of release 0.1.0.
	FirstRelease bool
}

// Init returns the process and the descriptors that libcontainer must start
// for l to run under our PID 1. When the other end of caller closes, so does
// the sandbox.
func (l Launch) Init(caller *os.File) (*specs.Process, []*os.File, error) {
	listener, err := l.listen()
	if err != nil {
		return nil, nil, err
	}
	c, extra := l.command()
	c.caller, c.exit, c.listener = extra.add(caller), extra.add(l.Exit), extra.add(listener)
	c.side, c.sideIsStdin = extra.add(l.Side), l.SideIsStdin
	message, err := l.encode(c)
	if err != nil {
		return nil, nil, err
	}
	config, err := reexec.PackBytes(message)
	if err != nil {
		return nil, nil, err
	}
	p := l.step("pid1", "_AISB_INIT", extra.add(config))
	// SETFCAP to map uid 0 into the nested namespace; SETPCAP to drop both.
	caps := []string{"CAP_SETFCAP", "CAP_SETPCAP"}
	if c.manyUsers {
		caps = append(caps, "CAP_SETUID", "CAP_SETGID") // to map the others
	}
	p.Capabilities = &specs.LinuxCapabilities{Bounding: caps, Effective: caps, Permitted: caps}
	return p, extra, nil
}

// Deliver gives the enter step that was started as pid its command, and reports whether
// the step lived to run it. The caller must have closed the step's descriptors.
type Deliver func(pid int) bool

// Exec is Init for a further command beside the PID 1 that has pid on the host. [Launch.Fork] is quicker.
func (l Launch) Exec(pid int) (*specs.Process, []*os.File, Deliver, error) {
	userns, err := openUserns(pid)
	if err != nil {
		return nil, nil, nil, err
	}
	c, extra := l.command()
	c.userns = extra.add(userns)
	message, err := l.encode(c)
	if err != nil {
		userns.Close()
		return nil, nil, nil, err
	}
	ours, theirs, err := utils.NewSockPair("command")
	if err != nil {
		userns.Close()
		return nil, nil, nil, err
	}
	p := l.step("enter", "_AISB_ENTER", extra.add(theirs))
	if l.FirstRelease { // its step is Go, whose threads count against the process limit
		p.Env = append(p.Env, "GOMAXPROCS=1", confine.JoinEnv(c.userns))
	}
	return p, extra, func(step int) bool {
		return deliver(ours, message) && !container.DiedAs(step, path.Base(p.Args[0]))
	}, nil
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

func (l Launch) command() (command, descriptors) {
	extra := descriptors(slices.Clone(l.Files))
	c := command{process: l.Process, detach: l.Detach, manyUsers: spec.IDsOf(l.Plan.Spec).Many()}
	c.inImage = PathIn(l.Plan.Spec) == ImagePath
	c.stderr, c.sockets, c.allowsSetID = extra.add(l.Stderr), l.socketPlaces(), l.Plan.AllowsSetID()
	for i, o := range l.Outputs {
		c.outputs[i] = output{o, extra.add(o.File)}
	}
	return c, extra
}

// socketPlaces returns where a command may reach a listener that it did not start: in what the user
// has mounted, and in the sandbox's own directories. Nil is anywhere.
func (l Launch) socketPlaces() (places []string) {
	if l.Project == "" {
		return nil
	}
	own := []string{"/dev", spec.SandboxHome}
	// An image has these on the mount of its root, and Landlock lets no file move to where it gains a right.
	if PathIn(l.Plan.Spec) != ImagePath {
		own = append(own, "/tmp", "/var/tmp")
	}
	for _, dir := range own {
		if !files.Within(l.Project, dir) {
			places = append(places, dir)
		}
	}
	for _, m := range l.Plan.Policy.Mounts {
		places = append(places, m.Destination)
	}
	return places
}

// encode returns a command, with the filter, for a step that libcontainer starts.
func (l Launch) encode(c command) (message []byte, err error) {
	if l.FirstRelease {
		return bytejson.Marshal(struct {
			Process *specs.Process
			Stderr  int
		}{c.process, c.stderr})
	}
	if c.filter, err = finalFilter(c.allowsSetID).Compile(); err != nil {
		return nil, err
	}
	return c.encode()
}

// step returns the process for one of our steps. A variable selects it, and names the
// descriptor from which it reads its command.
func (l Launch) step(name, variable string, configFD int) *specs.Process {
	p := *l.Process
	p.Args = []string{PathIn(l.Plan.Spec), name, strconv.Itoa(configFD)}
	p.Env = []string{fmt.Sprint(variable, "=", configFD), "HOME=/"}
	p.User = specs.User{Umask: p.User.Umask}
	p.Capabilities = &specs.LinuxCapabilities{}
	return &p
}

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
