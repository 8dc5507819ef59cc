package container

import (
	"errors"
	"fmt"
	"os"

	"github.com/opencontainers/runc/libcontainer"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/aisb-runtime/aisb-runtime/internal/proc/pid1"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/record"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/scratch"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// Scratch returns where a container's directory on disk will be.
func (s Store) Scratch(id string) string {
	return files.Real(scratch.Path(store.Dir(s.uniqueName(id))))
}

// Records reports whether the run is recorded.
func (c *Container) Records() bool { return c.Plan().Policy.Record != "" }

func (c *Container) draft() record.Draft { return scratch.Draft(c.state.RunDir) }

// checkRecord refuses a record that could not be made.
func checkRecord(p *spec.Plan, io IO) error {
	if p.Policy.Record == "" {
		return nil
	}
	if io.Detach && p.Door != spec.DoorSandbox {
		return errors.New("record needs a caller that sees the bundle's run end\nhint: drop --detach")
	}
	if err := record.Check(p.Policy.Record); err != nil {
		return err
	}
	p.Policy.Record = files.Real(p.Policy.Record)
	return nil
}

func (c *Container) makeScratch() (err error) {
	if !c.Records() && !c.Plan().Policy.Temp {
		return nil
	}
	if c.scratch, err = scratch.Make(c.Run()); err != nil || !c.Records() {
		return err
	}
	return c.draft().Make()
}

func (c *Container) beginRecord(r Request, pid int) (err error) {
	if !c.Records() {
		return nil
	}
	plan := c.Plan()
	m := record.Manifest{Runtime: r.Runtime, ID: c.ID, Door: plan.Door, Command: plan.Spec.Process.Args, Policy: plan.Policy, Image: r.Image}
	m.Policy.Net, m.Policy.Limits = plan.Network.Mode, plan.Limits
	var root *os.Root
	if plan.Door == spec.DoorSandbox {
		// The workspace may be a mount that only this keeps once the sandbox is gone.
		if c.workspace, err = os.Open(pid1.Workspace(pid)); err == nil {
			root, err = safefs.RootOf(c.workspace)
		}
		if err != nil {
			return err
		}
		defer root.Close()
	}
	if err := c.draft().Begin(record.Start{Manifest: m, Key: record.KeyPath(), Workspace: r.WorkspaceOnHost, Skip: r.Unrecorded}, root); err != nil {
		return fmt.Errorf("begin the record: %w", err)
	}
	return nil
}

// Conclude publishes the record and removes the temporary workspace of a
// container that we ran, once its process has ended and its output is flushed.
func (c *Container) Conclude(first *Process) error {
	held := c.scratch
	if c.scratch = nil; held == nil {
		return nil
	}
	var err error
	if c.Records() && c.Plan().Door != spec.DoorSandbox { // it has no PID 1 of ours to tell
		err = files.WriteJSON(scratch.ExitFile(c.state.RunDir), first.exit)
	}
	// The gate has its last lines to write.
	return errors.Join(err, c.releaseNetwork(), held.Conclude(c.workspace))
}

// Conclude is [Container.Conclude] for the monitor of a container that has no caller.
func (s Store) Conclude(id string, workspace *os.File) error {
	c, err := s.Load(id)
	if err != nil {
		return err
	}
	defer c.Close()
	return errors.Join(c.releaseNetwork(), scratch.Conclude(c.Run(), workspace))
}

// concludeLast does what neither the caller nor the monitor got to.
func (c *Container) concludeLast() error {
	if held := c.scratch; held != nil { // the command never ran
		c.scratch = nil
		return held.Remove()
	}
	if c.state.RunDir == "" {
		return nil
	}
	defer c.Run().Tidy()
	return scratch.Conclude(c.Run(), nil)
}

// Workspace opens the workspace of a running sandbox as the sandbox sees it, and
// returns the host's user that the sandbox runs as.
func (c *Container) Workspace() (*os.Root, spec.User, error) {
	linux := c.Plan().Spec.Linux
	if _, own := spec.Namespace(c.Plan().Spec, specs.UserNamespace); !own || c.Plan().Door != spec.DoorSandbox {
		return nil, spec.User{}, fmt.Errorf("%s has no workspace: it was not started by the sandbox command", c.ID)
	}
	pid, err := c.pid()
	if err != nil {
		return nil, spec.User{}, err
	}
	root, err := os.OpenRoot(pid1.Workspace(pid))
	// Only now is it certain that the pid was still the container's.
	if status, _ := c.inner.Status(); status == libcontainer.Stopped {
		if err == nil {
			root.Close()
		}
		err = fmt.Errorf("the sandbox %s has ended\nhint: copy while it runs, or start it with --record to keep the changed files", c.ID)
	}
	return root, spec.User{UID: linux.UIDMappings[0].HostID, GID: linux.GIDMappings[0].HostID}, err
}
