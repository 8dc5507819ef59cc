package launch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/container"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/monitor"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/pid1"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// StartError is a start that failed with an exit status of its own, as a shell would give it.
type StartError struct {
	Status int
	// Err is nil if a signal ended the start.
	Err error
}

func (e *StartError) Error() string {
	if e.Err == nil {
		return fmt.Sprintf("signal %d ended the start", e.Status-128)
	}
	return e.Err.Error()
}

// start is a call of [Start] in progress.
type start struct {
	*Container
	ctx  context.Context
	plan *Plan
	io   IO
}

// Start carries out a plan. An engine's container is left to wait for
// [Container.Start], and any other runs. Unless it is detached, [Container.Wait]
// must follow. If Start fails, nothing is left.
func Start(ctx context.Context, p *Plan, io IO, report func(store.Event)) (*Container, error) {
	p.Run.Report, io.Detach = report, p.detach
	for _, warning := range p.Advice {
		p.Run.Warn(warning)
	}
	if err := errors.Join(container.CheckBuild(), io.check(p.Spec.Process)); err != nil {
		return nil, err
	}
	c, err := claim(p)
	if err != nil {
		return nil, explainFull(err, p.Run)
	}
	c.missing = p.missing
	s := start{c, ctx, p, io}
	for _, step := range []func() error{s.prepare, s.create, s.attach, s.commit, s.run, s.detach} {
		if err := ctx.Err(); err != nil {
			return nil, errors.Join(err, s.abort())
		}
		if err := step(); err != nil {
			return nil, errors.Join(explainFull(err, p.Run), s.abort())
		}
	}
	c.Unlock()
	return c, nil
}

// claim takes the plan's name, and returns its container locked and empty.
func claim(p *Plan) (*Container, error) {
	containers := container.Store{Root: p.Run.Root}
	if !p.unshared {
		if err := prepareStore(containers, p.Run.Name, p.Run.Warn); err != nil {
			return nil, err
		}
	}
	dir, err := containers.Claim(p.Run.Name)
	if err != nil {
		return nil, err
	}
	return &Container{Container: dir, Run: p.Run, monitor: monitor.New(p.Run, p.monitor), state: state{
		Version: stateVersion, Plan: p.Plan, Cgroup: p.config.Cgroup, RunDir: p.Run.Dir, Agent: p.Agent, Image: p.Image,
	}}, nil
}

// prepareStore makes a state directory ready for a container of that name.
func prepareStore(containers container.Store, name string, warn func(string)) error {
	if err := containers.Prepare(); err != nil {
		return fmt.Errorf("prepare the state directory: %w\nhint: name one of your own with --root", err)
	}
	return collectOrphans(containers, name, warn)
}

// prepare makes what must exist before the container does. The state comes first, since delete starts from it.
func (s start) prepare() error {
	if err := container.SaveState(s.Container.Container, s.state); err != nil {
		return err
	}
	if err := s.Run.Begin(); err != nil {
		return err
	}
	if s.records() && !s.io.Detach {
		// The record is not to be published before we have copied the last output.
		if err := s.Run.Lock(0); err != nil {
			return err
		}
	}
	for _, resource := range s.plan.resources {
		if err := s.Run.Acquire(s.ctx, resource); err != nil {
			return err
		}
	}
	return labelOwnFiles(s.plan.Spec, s.Dir())
}

// create has libcontainer make the container, whose first process then waits.
func (s start) create() error {
	config := s.plan.config
	config.Spec = s.outerSpec()
	awaitEarly := container.WithNamespaces(s.attachEarly)
	err := s.Create(config, func() (err error) {
		s.first, err = s.spawn(s.plan.Spec.Process, s.io, true)
		return err
	})
	if err == nil {
		return awaitEarly(s.first.Pid)
	}
	_ = awaitEarly(0) // if that failed too, it is because the container did
	if seedErr := s.plan.seeder.Report(s.Run); seedErr != nil {
		return seedErr
	}
	return err
}

// outerSpec returns the spec for libcontainer. A sandbox's PID 1 needs a few more
// system calls than the plan allows, and takes them away again before the command.
func (s start) outerSpec() *specs.Spec {
	outer, linux := *s.plan.Spec, *s.plan.Spec.Linux
	outer.Linux = &linux
	if s.plan.Door == spec.DoorSandbox {
		linux.Seccomp = pid1.Loosen(linux.Seccomp)
	}
	return &outer
}

func (s start) attachEarly(pid int) error {
	for _, resource := range s.plan.resources {
		if early, ok := resource.(store.EarlyAttacher); ok {
			if err := early.AttachEarly(s.ctx, s.Run, pid); err != nil {
				return err
			}
		}
	}
	s.monitor.Boot() // it too has time before libcontainer is done
	return nil
}

// attach gives the container to the monitor, and then each resource as it is attached.
func (s start) attach() error {
	job := monitor.Job{
		RunDir: s.Run.Dir, Pid: s.first.Pid, Timeout: time.Duration(s.plan.Limits.Timeout),
		Cgroups: s.state.Paths, ParentKills: s.state.ParentOutOfMemory(), Usage: s.records(), Detached: s.io.Detach,
	}
	if err := s.monitor.Assign(job, s.OwnerFile()); err != nil {
		return err
	}
	for i, resource := range s.plan.resources {
		if err := resource.Attach(s.ctx, s.Run, s.first.Pid); err != nil {
			return err
		}
		if err := s.monitor.Attached(i); err != nil {
			return err
		}
	}
	return nil
}

// commit makes the container whole. Until then, nothing can start it or exec in it.
func (s start) commit() error {
	defer s.monitor.Close()
	if s.io.Detach {
		if err := s.monitor.StartWatchdog(); err != nil {
			return err
		}
	}
	if err := s.monitor.Commit(); err != nil {
		return err
	}
	for _, warning := range s.plan.Warnings {
		s.Run.Warn(warning)
	}
	return s.io.writePid(s.first.Pid)
}

func (s start) run() error {
	if s.plan.Door == spec.DoorEngine {
		return nil
	}
	if status := s.first.interrupted(); status != 0 {
		return &StartError{Status: status}
	}
	return s.startLocked()
}

// detach leaves the container to its monitor, once a sandbox's command is known to run.
func (s start) detach() error {
	if !s.io.Detach {
		return nil
	}
	if s.first.init != nil {
		if status, err := pid1.AwaitLaunch(s.first.init); err != nil {
			return &StartError{status, err}
		}
	}
	return s.Disown()
}

// abort undoes a start, however far it got.
func (s start) abort() error {
	defer s.Close()
	s.monitor.Close()
	if s.first != nil {
		s.first.abort()
	}
	err := s.remove(store.Outcome{Aborted: true})
	if err != nil || s.plan.Door == spec.DoorEngine { // its history may hold the log of earlier runs
		return err
	}
	return os.RemoveAll(s.Run.Dir)
}

// explainFull says where a start needs room. libcontainer passes on only the text of an error.
func explainFull(err error, r *store.Run) error {
	if text := err.Error(); !strings.Contains(text, unix.ENOSPC.Error()) || strings.Contains(text, "hint: ") {
		return err
	}
	return fmt.Errorf("%w\nhint: make room in %s or %s, or move them with --root and XDG_DATA_HOME",
		err, r.Root, r.DataDir())
}
