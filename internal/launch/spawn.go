package launch

import (
	"errors"
	"os"
	"os/signal"
	"slices"
	"strconv"

	"github.com/opencontainers/runc/libcontainer"
	"github.com/opencontainers/runc/libcontainer/utils"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/container"
	"github.com/aisb-runtime/aisb-runtime/internal/container/stdio"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/pid1"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/record"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// IO says how a process is connected to its caller.
type IO struct {
	// Detach hands the process our own stdio and does not wait for it.
	Detach bool
	// ConsoleSocket and PidfdSocket are sent the process's terminal and pidfd.
	ConsoleSocket, PidfdSocket string
	PidFile                    string
	// Files become descriptors 3 and up.
	Files []*os.File
	// pidfd, if set, is an open socket in place of PidfdSocket.
	pidfd *os.File
	// cgroups and ignorePaused are as in [Exec].
	cgroups      map[string]string
	ignorePaused bool
	// stdio, if set, is what a detached process gets in place of our own.
	stdio [3]*os.File
	// reaps says that we wait for a detached process all the same.
	reaps bool
	// copyOf, if set, also gets the output of an exec.
	copyOf stdio.Copies
}

func (io IO) check(p *specs.Process) error {
	switch wanted := io.Detach && p.Terminal; {
	case wanted && io.ConsoleSocket == "":
		return errors.New("cannot allocate a terminal for a detached process without --console-socket\n" +
			"hint: give that flag, or set process.terminal to false")
	case !wanted && io.ConsoleSocket != "":
		return errors.New("--console-socket needs a process that is detached and has a terminal")
	}
	return nil
}

func (io IO) writePid(pid int) error {
	if io.PidFile == "" {
		return nil
	}
	return files.Replace(io.PidFile, []byte(strconv.Itoa(pid)), 0o644)
}

// spawn starts a hardened process: the first, or an exec.
func (c *Container) spawn(process *specs.Process, io IO, first bool) (_ *Process, err error) {
	p := &Process{}
	if first {
		p.container = c
	}
	if !io.Detach {
		// Signals that come from here on are kept for the process.
		p.signals = make(chan os.Signal, 32)
		signal.Notify(p.signals, slices.DeleteFunc(slices.Clone(pid1.Forwarded), func(sig os.Signal) bool {
			// nohup means it, and with a terminal Ctrl-Z reaches the process first.
			return sig == unix.SIGHUP && signal.Ignored(sig) || sig == unix.SIGTSTP && process.Terminal
		})...)
		signal.Notify(make(chan os.Signal, 1), unix.SIGPIPE)
		if p.streams, err = c.streams(process, first, io.copyOf); err != nil {
			return nil, err
		}
		defer func() {
			if err != nil {
				p.streams.Close()
			}
		}()
	}
	step := c.step(p, process, io)
	p.watchStdout(step.Outputs[0], step.Outputs[1])
	if !first && io.suitsFork() && step.CanFork() {
		return p, c.fork(p, step, io)
	}
	extra := io.Files
	if c.Plan().Door == spec.DoorSandbox {
		if process, extra, err = c.throughInit(p, step, io); err != nil {
			return nil, err
		}
	}
	if p.inner, err = container.Convert(process); err != nil {
		return nil, err
	}
	p.inner.Init, p.inner.ExtraFiles, p.inner.SubCgroupPaths = first, extra, io.cgroups
	if err := p.connect(io); err != nil {
		return nil, err
	}
	if first && io.Detach && c.Plan().Door == spec.DoorSandbox {
		theirs, err := c.detachStreams(p.inner)
		if err != nil {
			return nil, err
		}
		extra = append(slices.Clip(extra), theirs...)
	}
	if err := c.openPipesToAll(p, first && io.Detach); err != nil {
		return nil, err
	}
	refused := c.state.ForksRefused()
	err = c.Inner().Start(p.inner)
	for _, f := range append(extra, p.inner.ConsoleSocket, p.inner.PidfdSocket) {
		if f != os.Stdout && f != os.Stderr { // which may be among a step's outputs
			f.Close()
		}
	}
	if err == nil {
		p.streams.AwaitModes()
		p.Pid, err = p.inner.Pid()
	}
	// If the step inside died for another reason, it says so itself.
	died := err != nil || !first && !p.reachesCommand()
	if died && c.state.ForksRefused() > refused {
		if p.streams != nil {
			p.streams.Discard()
		}
		p.abort()
		return nil, container.ErrProcessLimit
	}
	if err != nil {
		return nil, err
	}
	return p, nil
}

// reachesCommand reports whether an exec that libcontainer has started lives to run its command.
func (p *Process) reachesCommand() bool {
	if p.deliver != nil {
		return p.deliver(p.Pid)
	}
	return !container.DiesBeforeExec(p.Pid)
}

// openPipesToAll lets any user of a sandbox open /dev/stdout and the like, where those are
// pipes that we made. Only a process that has such a pipe can reach it.
func (c *Container) openPipesToAll(p *Process, logged bool) error {
	if c.Plan().Door != spec.DoorSandbox || !spec.IDsOf(c.Plan().Spec).Many() {
		return nil
	}
	var pipes []*os.File
	if s := p.streams; s != nil {
		pipes = []*os.File{s.Stdin, s.Stdout, s.Stderr}
	} else if logged {
		pipes = []*os.File{p.inner.Stdout.(*os.File), p.inner.Stderr.(*os.File)}
	}
	for _, pipe := range pipes {
		if info, err := pipe.Stat(); err != nil || info.Mode().Type() != os.ModeNamedPipe {
			continue
		}
		if err := pipe.Chmod(0o666); err != nil {
			return err
		}
	}
	return nil
}

// detachStreams cuts a sandbox off from our own streams, on which the caller is
// waiting for its id. It returns the files to close once the process has them.
func (c *Container) detachStreams(p *libcontainer.Process) ([]*os.File, error) {
	pipes, err := record.Pipes(c.Run, int(spec.IDsOf(c.Plan().Spec).Own.UID))
	if err != nil {
		return nil, err
	}
	p.Stdin, p.Stdout, p.Stderr = nil, pipes[0], pipes[1]
	return pipes, nil
}

func (c *Container) streams(p *specs.Process, first bool, copyOf stdio.Copies) (*stdio.Streams, error) {
	sandbox, config := c.Plan().Door == spec.DoorSandbox, c.Inner().Config()
	uid := int(p.User.UID)
	if sandbox {
		uid = 0 // outside the nested namespace
	}
	uid, err := config.HostUID(uid)
	if err != nil {
		return nil, err
	}
	if first && c.records() {
		copyOf = record.DraftOf(c.Run).Stream
	}
	if p.Terminal {
		return stdio.Terminal(uid, sandbox, copyOf)
	}
	return stdio.Pipes(uid, sandbox, copyOf)
}

// step describes a process to our own steps in a sandbox.
func (c *Container) step(p *Process, process *specs.Process, io IO) pid1.Launch {
	step := pid1.Launch{
		Plan: c.Plan(), Dir: c.Dir(), Process: process, Files: io.Files, FirstRelease: c.state.Version == 1,
	}
	if c.Run.HasProject && !c.Plan().Policy.Review { // no listener is reached through an overlay
		step.Project = c.Run.Project
	}
	if process.Terminal && p.streams != nil {
		step.Stderr = p.streams.Stderr
	}
	// A record needs to see the output.
	if step.Project != "" && !io.Detach && !process.Terminal && !c.records() && !step.FirstRelease {
		step.Outputs = pid1.OwnOutputs(step.Project, process.Args)
	}
	return step
}

// throughInit routes a sandbox's process through our own steps inside it.
func (c *Container) throughInit(p *Process, step pid1.Launch, io IO) (*specs.Process, []*os.File, error) {
	if p.container == nil {
		pid, err := c.Pid()
		if err != nil {
			return nil, nil, err
		}
		outer, extra, deliver, err := step.Exec(pid)
		p.deliver = deliver
		return outer, extra, err
	}
	step.Detach = io.Detach
	if c.records() || io.Detach {
		exit, err := os.OpenFile(record.ExitFile(c.Run), os.O_WRONLY|os.O_CREATE, 0o600)
		if err != nil {
			return nil, nil, err
		}
		step.Exit = exit
	}
	if !io.Detach && !step.Process.Terminal {
		var err error
		if step.Side, step.SideIsStdin, err = p.streams.AddSide(); err != nil {
			return nil, nil, err
		}
	}
	ours, theirs, err := utils.NewSockPair("init")
	if err != nil {
		return nil, nil, err
	}
	p.init = ours
	return step.Init(theirs)
}

func (p *Process) connect(io IO) (err error) {
	inner := p.inner
	if inner.PidfdSocket, err = io.pidfdSocket(); err != nil {
		return err
	}
	switch s := p.streams; {
	case s != nil && s.Console != nil:
		inner.ConsoleSocket = s.Console
		if size := stdio.Size(); size != nil {
			inner.ConsoleHeight, inner.ConsoleWidth = uint16(size.Height), uint16(size.Width)
		}
	case s != nil:
		inner.Stdin, inner.Stdout, inner.Stderr = s.Stdin, s.Stdout, s.Stderr
	case io.stdio[0] != nil:
		inner.Stdin, inner.Stdout, inner.Stderr = io.stdio[0], io.stdio[1], io.stdio[2]
	case io.ConsoleSocket != "":
		inner.ConsoleSocket, err = files.DialFile(io.ConsoleSocket)
	default:
		inner.Stdin, inner.Stdout, inner.Stderr = os.Stdin, os.Stdout, os.Stderr
	}
	return err
}

func (io IO) pidfdSocket() (*os.File, error) {
	if io.pidfd != nil {
		return io.pidfd, nil
	}
	return files.DialFile(io.PidfdSocket)
}
