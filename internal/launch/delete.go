package launch

import (
	"errors"
	"fmt"

	"github.com/opencontainers/runc/libcontainer"

	"github.com/aisb-runtime/aisb-runtime/internal/container"
	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/gate"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/monitor"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
)

// Delete removes a container in whatever state a crash left it, and returns its
// run's notices. Without force it refuses one that runs, or does not exist.
func Delete(root, id string, force bool) (notices []string, err error) {
	defer Collect(host.DataDir())
	if host.Privileged() {
		defer Collect(host.SystemDataDir)
	}
	c, err := open(root, id)
	if err == nil {
		defer c.Close()
		if force && c.IsOurs() { // whoever has the lock may be waiting for the gate
			defer gate.Hurry(c.Dir()).Close()
		}
		err = c.Lock(0)
	}
	if err == nil {
		err = c.loadToRemove(force)
	}
	if force && errors.Is(err, container.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if err := c.remove(store.Outcome{}); err != nil || c.Run == nil {
		return nil, err
	}
	return c.Run.Notices(), nil
}

// loadToRemove reads what there is of a locked container, and refuses one that is not to be removed.
func (c *Container) loadToRemove(force bool) error {
	if !c.IsOurs() {
		return fmt.Errorf("%w: %s was not made by this runtime", container.ErrNotExist, c.Dir())
	}
	switch err := c.load(); {
	case errors.Is(err, container.ErrNotExist): // it is half made
		return nil
	case errors.Is(err, errStateVersion):
		return err
	case force:
		return nil
	case err != nil:
		return err
	}
	status, err := c.Inner().Status()
	if err == nil && status != libcontainer.Stopped && status != libcontainer.Created {
		return fmt.Errorf("cannot delete container %s that is not stopped: %s\nhint: end it first, or use --force",
			c.ID, status)
	}
	return err
}

// delete is remove for a container that this process created, and that another may have removed meanwhile.
func (c *Container) delete(o store.Outcome) error {
	c.Run.Unlock() // whoever has the container's lock may be waiting for this one
	err := c.Lock(0)
	if errors.Is(err, container.ErrNotExist) {
		return c.Run.Remove(o)
	} else if err != nil {
		return err
	}
	defer c.Unlock()
	return c.remove(o)
}

// remove is the end of every container: it undoes each step of [Start] that was
// taken. The directory goes last, so that a call that is killed can be made again.
func (c *Container) remove(o store.Outcome) error {
	if err := c.stop(); err != nil {
		return err
	}
	// A resource that cannot be released stays in the journal, for Collect to try again.
	unreleased := c.end(o)
	if err := c.Destroy(c.state.Cgroup); err != nil {
		return errors.Join(unreleased, err)
	}
	if unreleased == nil && c.Run != nil {
		unreleased = c.Run.Remove(o)
	}
	return errors.Join(unreleased, c.RemoveDir())
}

// stop kills the container, and gives its monitor the time to finish.
func (c *Container) stop() error {
	c.markKilled()
	if err := c.Kill(); err != nil {
		return err
	}
	monitor.Wait(c.Dir())
	return nil
}

// end releases the resources of a stopped container's run. The zero outcome stands for the one on record.
func (c *Container) end(o store.Outcome) error {
	if c.Run == nil {
		return nil
	}
	if o == (store.Outcome{}) {
		o, _ = c.Run.Outcome() // a monitor that was killed left none
	}
	if c.state.Version == 1 {
		return c.endV1(o)
	}
	if err := c.Run.Resume(kinds); err != nil {
		return err
	}
	if c.hasLostMonitor() {
		c.Run.Note("the container's monitor died, and so the container was stopped")
	}
	return c.Run.End(o)
}

// hasLostMonitor reports whether the container was left to a monitor that did not live to end its run.
func (c *Container) hasLostMonitor() bool {
	if files.Exists(c.OwnerFile()) || !monitor.WasCommitted(c.Dir()) || monitor.IsThere(c.Dir()) {
		return false
	}
	return !c.HasStopped() || c.Run != nil && c.Run.Resume(kinds) == nil && !c.Run.HasEnded()
}
