package container

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/cgroups/manager"
	"github.com/opencontainers/runc/libcontainer"
	"github.com/opencontainers/runc/libcontainer/configs"
	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/proc/gate"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/monitor"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/guard"
)

// Delete removes a container in whatever state a crash left it. Without force
// it refuses one that runs.
func (s Store) Delete(id string, force bool) error {
	c, err := s.open(id)
	if err == nil {
		defer c.Close()
		err = c.locked(func() error { return c.delete(force) })
	}
	if force && errors.Is(err, ErrNotExist) {
		return nil
	}
	return err
}

// Destroy ends the container and removes it. It can be repeated.
func (c *Container) Destroy() error {
	if err := c.locked(func() error { return c.delete(true) }); !errors.Is(err, ErrNotExist) {
		return err
	}
	return nil
}

// Keep leaves a foreground container for a later delete.
func (c *Container) Keep() error { return os.Remove(c.path(ownerName)) }

func (c *Container) delete(force bool) error {
	if c.inner == nil {
		// Engines give all their runtimes one directory, and --root can name any.
		if !files.Exists(c.path(stateName)) && !files.Exists(c.path(ownerName)) && !c.isBare() {
			return fmt.Errorf("%w: %s was not made by this runtime", ErrNotExist, c.dir.Name())
		}
		if err := c.load(); err != nil && !errors.Is(err, ErrNotExist) && (!force || c.state.Version > stateVersion) {
			return err
		}
	}
	if c.inner != nil && !force {
		if status, err := c.inner.Status(); err != nil {
			return err
		} else if status != libcontainer.Stopped && status != libcontainer.Created {
			return fmt.Errorf("cannot delete container %s that is not stopped: %s\nhint: end it first, or use --force", c.ID, status)
		}
	}
	return c.destroy()
}

// isBare reports whether the directory holds no more than a state half written.
func (c *Container) isBare() bool {
	entries, err := os.ReadDir(c.dir.Name())
	return err == nil && !slices.ContainsFunc(entries, func(e os.DirEntry) bool { return !strings.HasPrefix(e.Name(), "."+stateName) })
}

// destroy undoes each step of Create that was taken. The directory goes last,
// so that a call that fails or is killed can be made again.
func (c *Container) destroy() error {
	if err := c.kill(); err != nil {
		return err
	}
	monitor.Wait(c.dir.Name())
	if err := c.releaseNetwork(); err != nil {
		return err
	}
	c.unstage()
	if g := guard.Load(c.dir.Name(), c.Run().Note); g != nil { // the monitor did not get to it
		g.Finish()
	}
	concludeErr := c.concludeLast()
	if err := c.destroyInner(); err != nil {
		return err
	}
	// A first process whose parent was killed makes mount points until it finds out.
	if err := retry("the container's root keeps changing", func() (bool, error) {
		if err := os.RemoveAll(c.store.Rootfs(c.ID)); !errors.Is(err, unix.ENOTEMPTY) {
			return true, err
		}
		return false, nil
	}); err != nil {
		return err
	}
	return errors.Join(concludeErr, c.removeDir())
}

// destroyInner runs the poststop hooks itself. libcontainer stops at one that
// fails, where the spec asks for a warning and for the rest to run.
func (c *Container) destroyInner() error {
	if c.inner == nil {
		return c.destroyCgroup()
	}
	hooks := c.inner.Config().Hooks
	poststop := hooks[configs.Poststop]
	if len(poststop) == 0 {
		return c.inner.Destroy()
	}
	delete(hooks, configs.Poststop)
	state, err := c.inner.OCIState()
	if err = cmp.Or(err, c.inner.Destroy()); err != nil {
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

// removeDir keeps for last the files by which a later call knows the directory.
func (c *Container) removeDir() error {
	entries, err := os.ReadDir(c.dir.Name())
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
	return os.RemoveAll(c.dir.Name())
}

// kill ends the container's processes, and waits until they are gone.
func (c *Container) kill() error {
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

// destroyCgroup covers a runtime that died before libcontainer saved its state.
func (c *Container) destroyCgroup() error {
	if c.state.Cgroup == nil {
		return nil
	}
	m, err := manager.NewWithPaths(c.state.Cgroup, c.state.CgroupPaths)
	if err != nil {
		return err
	}
	// Our process there exits by itself, its parent being gone. Any other is
	// not ours to kill: the spec may have named a cgroup that is in use.
	if retry("", func() (bool, error) {
		pids, _ := m.GetAllPids() // no cgroup has none
		return len(pids) == 0, nil
	}) != nil {
		return nil
	}
	return m.Destroy()
}

func (c *Container) releaseNetwork() error {
	if c.state.Lease == "" {
		return nil
	}
	if c.Plan().Network.Shared {
		lock, err := c.store.lockLeases()
		if err != nil {
			return err
		}
		defer lock.Close()
	}
	last, err := gate.Release(c.state.Lease, c.netnsPath())
	if last && c.gate != nil {
		if ended := c.gate.Wait(); c.gate.ProcessState.ExitCode() == gate.StatusLogLost {
			logrus.Warnf("the gate's log lacks its last decisions, which were enforced all the same: it could not be written\nhint: make room in %s", c.state.RunDir)
		} else if ended != nil {
			logrus.Warnf("the gate failed (%v), and from then on the container had no network", ended)
		}
		c.gate = nil
	}
	return err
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
