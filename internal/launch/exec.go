package launch

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/opencontainers/runc/libcontainer"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sync/errgroup"

	"github.com/aisb-runtime/aisb-runtime/internal/container/stdio"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/monitor"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/pid1"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/timer"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/bytejson"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/record"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// Exec describes a further process in a container.
type Exec struct {
	Process *specs.Process
	IO      IO
	// Cgroups names sub-cgroups for it, by controller.
	Cgroups map[string]string
	// Timeout, if set, ends it and what it started.
	Timeout      time.Duration
	IgnorePaused bool
}

// Exec starts a process under the container's policy. Unless that is detached, Exec waits for it and for its output.
func (c *Container) Exec(e Exec) (r Result, err error) {
	process, err := c.harden(e)
	if err != nil {
		return r, err
	}
	var clock *timer.Timer
	if e.Timeout > 0 {
		if clock, err = timer.Start(process, e.Timeout, e.IO.PidfdSocket); err != nil {
			return r, err
		}
		e.IO.pidfd = clock.Socket
	}
	e.IO.cgroups, e.IO.ignorePaused = e.Cgroups, e.IgnorePaused
	if e.IO.Detach && !process.Terminal && c.Plan().Door == spec.DoorSandbox {
		if e.IO.stdio, err = stdio.Detached(); err != nil {
			return r, err
		}
	}
	var notes *record.ExecDraft
	if c.records() && c.state.Version > 1 {
		if notes, err = record.DraftOf(c.Run).BeginExec(describe(process)); err != nil {
			return r, fmt.Errorf("add the command to the record: %w", err)
		}
		e.IO.copyOf = notes.Stream
	}
	killedBefore := c.state.OutOfMemory()
	p, err := c.spawn(process, e.IO, false)
	if err != nil {
		if notes != nil {
			err = errors.Join(err, notes.Discard())
		}
		return r, c.explainCwd(process.Cwd, err)
	}
	if err := e.IO.writePid(p.Pid); err != nil {
		p.abort()
		return r, err
	}
	if e.IO.Detach {
		return r, nil
	}
	r, err = p.waitTimed(clock)
	r.StdoutRefused = p.stdout.refused()
	r.Outcome.OutOfMemory = max(c.state.OutOfMemory(), killedBefore) - killedBefore // the cgroup may be gone
	if r.Status > 128 && c.hasTimedOut() {
		r.Outcome.TimedOut, r.ContainerTimedOut, r.Status = true, true, store.StatusTimedOut
	}
	if notes != nil {
		err = errors.Join(err, notes.End(r.Status, record.CauseOf(r.Outcome, p.exit)))
	}
	return r, err
}

// hasTimedOut reports whether a sandbox has met its own timeout. An engine expects the signal's status.
func (c *Container) hasTimedOut() bool {
	outcome, _ := c.Run.Outcome() // then it has not
	return outcome.TimedOut && c.Plan().Door == spec.DoorSandbox
}

// explainCwd rewords libcontainer's error, which blames a config.json that a sandbox's user never wrote.
func (c *Container) explainCwd(cwd string, err error) error {
	_, cause, isCwd := strings.Cut(err.Error(), "set in config.json failed: ")
	if !isCwd || c.Plan().Door != spec.DoorSandbox {
		return err
	}
	return pid1.CwdError(cwd, errors.New(cause))
}

func describe(p *specs.Process) record.Exec {
	user := fmt.Sprintf("%d:%d", p.User.UID, p.User.GID)
	return record.Exec{Command: p.Args, User: user, Cwd: p.Cwd, Terminal: p.Terminal}
}

// waitTimed waits for an exec and for its output. clock may be nil.
func (p *Process) waitTimed(clock *timer.Timer) (r Result, err error) {
	var timing errgroup.Group
	if clock != nil {
		timing.Go(func() (err error) {
			r.Outcome.TimedOut, err = clock.Wait(p.Pid)
			if r.Outcome.TimedOut && p.forked != nil {
				p.forked.Killed()
			}
			return err
		})
	}
	r.Status, err = p.Wait()
	r.Interrupt = p.interrupt()
	err = errors.Join(err, timing.Wait(), p.Flush())
	if r.Outcome.TimedOut {
		r.Status = store.StatusTimedOut
	}
	return r, err
}

// harden returns the process that an exec gets, or refuses it.
func (c *Container) harden(e Exec) (*specs.Process, error) {
	switch status, err := c.Inner().Status(); {
	case err != nil:
		return nil, err
	case status == libcontainer.Stopped && c.hasTimedOut():
		return nil, errors.New("cannot exec in a stopped container: its timeout has ended it")
	case status == libcontainer.Stopped:
		return nil, errors.New("cannot exec in a stopped container")
	case status == libcontainer.Paused && !e.IgnorePaused:
		return nil, errors.New("cannot exec in a paused container\nhint: resume it, or use --ignore-paused")
	case !monitor.WasCommitted(c.Dir()): // then the fence may not be up
		return nil, errors.New("cannot exec in a container that is not fully created")
	}
	plan := c.Plan()
	if plan.Policy.Limits.Timeout != 0 && plan.Limits.Timeout == 0 {
		return nil, errors.New("cannot exec in a pod's pause container, which the policy's timeout does not end\n" +
			"hint: exec in a member of the pod")
	}
	if plan.Door == spec.DoorSandbox {
		if err := checkUser(plan, e.Process.User); err != nil {
			return nil, err
		}
		if e.Process.User.UID != plan.Spec.Process.User.UID {
			e.Process.Capabilities = nil // all that the policy grants that user
		}
	}
	hardened, err := spec.HardenProcess(e.Process, plan.Policy)
	if err != nil {
		return nil, err
	}
	// The step that runs it inside is that of the release that made the sandbox.
	if c.state.Version == 1 && plan.Door == spec.DoorSandbox && len(bytejson.Altered(hardened)) > 0 {
		return nil, errors.New("an argument or a variable is not UTF-8, and this sandbox's release would change it\n" +
			"hint: start a new sandbox")
	}
	hardened.Args = plan.Network.Conceal(hardened.Args, hardened.Env)
	if hardened.Env, err = c.environ(hardened.Env); err != nil { // an engine sends the variables that it knows
		return nil, err
	}
	return hardened, e.IO.check(hardened)
}
