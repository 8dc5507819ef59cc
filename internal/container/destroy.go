package container

import (
	"errors"
	"os"
	"time"

	"github.com/opencontainers/runc/libcontainer"
	"github.com/opencontainers/runc/libcontainer/configs"
	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"
)

// Kill ends the container's processes, and waits until they are gone.
func (c *Container) Kill() error {
	if c.inner == nil {
		return nil
	}
	return retry("the container's processes do not end", func() (bool, error) {
		status, err := c.inner.Status()
		if err != nil || status == libcontainer.Stopped {
			return true, err
		}
		// A paused container whose first process is dead has nothing to signal.
		return errors.Is(c.inner.Signal(unix.SIGKILL), libcontainer.ErrNotRunning), nil
	})
}

// Destroy removes the cgroup of a container that was killed, and runs its poststop hooks.
func (c *Container) Destroy(cgroup Cgroup) error {
	if c.inner == nil {
		// The runtime died before libcontainer saved its state. Our process in the cgroup
		// exits by itself. Any other is not ours to kill: the spec may name a cgroup that is in use.
		return cgroup.remove(false)
	}
	hooks := c.inner.Config().Hooks
	poststop := hooks[configs.Poststop]
	if len(poststop) == 0 {
		return c.inner.Destroy()
	}
	// libcontainer stops at a hook that fails, where the spec asks for a warning and for the rest to run.
	delete(hooks, configs.Poststop)
	state, err := c.inner.OCIState()
	if err != nil {
		return err
	}
	if err := c.inner.Destroy(); err != nil {
		return err
	}
	state.Status, state.Pid = specs.StateStopped, 0
	for i, hook := range poststop {
		if err := hook.Run(state); err != nil {
			logrus.Warnf("poststop hook #%d: %v", i, err)
		}
	}
	return nil
}

// RemoveDir removes the container's directory. The files by which a later call
// knows it go last, so that a call that fails or is killed can be made again.
func (c *Container) RemoveDir() error {
	entries, err := os.ReadDir(c.Dir())
	for _, entry := range entries {
		if name := entry.Name(); name != stateName && name != ownerName {
			err = errors.Join(err, os.RemoveAll(c.path(name)))
		}
	}
	if err != nil {
		return err
	}
	// A state without its owner's file would pass for a detached container's.
	if err := os.RemoveAll(c.path(stateName)); err != nil {
		return err
	}
	return os.RemoveAll(c.Dir())
}

// retry calls done until it says so, for some ten seconds.
func retry(failure string, done func() (bool, error)) error {
	deadline := time.Now().Add(10 * time.Second)
	for pause := 200 * time.Microsecond; time.Now().Before(deadline); pause = min(2*pause, 50*time.Millisecond) {
		if ok, err := done(); ok || err != nil {
			return err
		}
		time.Sleep(pause)
	}
	return errors.New(failure)
}
