package container

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/runc/libcontainer"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"

	// Without it libcontainer cannot set device rules.
	_ "github.com/opencontainers/cgroups/devices"
	// It enters the container's namespaces before Go starts.
	_ "github.com/opencontainers/runc/libcontainer/nsenter"
)

// Container is one container of a store.
type Container struct {
	ID    string
	dir   *os.File
	owner *os.File
	inner *libcontainer.Container
}

// Dir returns the path of the container's directory.
func (c *Container) Dir() string { return c.dir.Name() }

func (c *Container) path(name string) string { return filepath.Join(c.Dir(), name) }

// Inner returns libcontainer's view, or nil before Create or Load.
func (c *Container) Inner() *libcontainer.Container { return c.inner }

// Close closes the container's files, which releases its locks.
func (c *Container) Close() {
	c.dir.Close()
	c.owner.Close()
}

// Lock takes the container's lock, unless it was deleted meanwhile: its id may
// belong to another by now. With [unix.LOCK_NB] among its flags, it does not wait.
func (c *Container) Lock(flags int) error {
	if err := files.Flock(c.dir, unix.LOCK_EX|flags); err != nil {
		return err
	}
	if !files.IsAt(c.dir, c.Dir()) {
		c.Unlock()
		return fmt.Errorf("%w: %s", ErrNotExist, c.ID)
	}
	return nil
}

// Unlock undoes Lock.
func (c *Container) Unlock() { _ = files.Flock(c.dir, unix.LOCK_UN) } // it cannot fail on an open file

// OwnerFile returns the path of the file that an owner keeps locked.
func (c *Container) OwnerFile() string { return c.path(ownerName) }

// Disown lets the container outlive this process.
func (c *Container) Disown() error {
	defer c.owner.Close()
	return os.RemoveAll(c.OwnerFile())
}

// IsOurs reports whether this runtime made the directory. Engines give all their
// runtimes one store, and --root can name any directory.
func (c *Container) IsOurs() bool {
	if files.Exists(c.path(stateName)) || files.Exists(c.OwnerFile()) {
		return true
	}
	// A call that was killed at once leaves no more than a state half written.
	entries, err := os.ReadDir(c.Dir())
	isOther := func(e os.DirEntry) bool { return !strings.HasPrefix(e.Name(), "."+stateName) }
	return err == nil && !slices.ContainsFunc(entries, isOther)
}

// SaveState stores what later calls need to know of c, readable by the user alone.
func SaveState[T any](c *Container, state T) error { return files.WriteJSON(c.path(stateName), state) }

// ReadState reads what SaveState stored.
func ReadState[T any](c *Container) (T, error) {
	state, err := files.ReadJSON[T](c.path(stateName))
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%w: %s", ErrNotExist, c.ID)
	}
	return state, err
}

// Load reads libcontainer's state.
func (c *Container) Load() (err error) {
	c.inner, err = libcontainer.Load(c.path(innerName), c.ID)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, libcontainer.ErrNotExist) {
		return fmt.Errorf("%w: %s", ErrNotExist, c.ID)
	}
	return err
}

// HasStopped reports whether the container's first process is known to be gone.
func (c *Container) HasStopped() bool {
	if c.inner == nil {
		return false
	}
	status, err := c.inner.Status()
	return err == nil && status == libcontainer.Stopped
}

// CheckStartable refuses a container that is not waiting to be started.
func (c *Container) CheckStartable() error {
	switch status, err := c.inner.Status(); {
	case err != nil:
		return err
	case status == libcontainer.Stopped:
		return errors.New("cannot start a container that has stopped")
	case status == libcontainer.Running:
		return errors.New("cannot start an already running container")
	case status != libcontainer.Created:
		return fmt.Errorf("cannot start a container in the %s state", status)
	}
	return nil
}

// Signal signals the container's first process, or with all every one.
func (c *Container) Signal(sig unix.Signal, all bool) error {
	err := c.inner.Signal(sig)
	if !all {
		return err
	}
	if errors.Is(err, libcontainer.ErrNotRunning) {
		return nil
	}
	if err != nil || sig == unix.SIGKILL { // libcontainer's SIGKILL reaches them all
		return err
	}
	first, _ := c.Pid()
	pids, err := c.Processes()
	for _, pid := range pids {
		if pid != first {
			_ = unix.Kill(pid, sig) // it may have just exited
		}
	}
	return err
}

// Pid returns the host's pid of the container's first process.
func (c *Container) Pid() (int, error) {
	state, err := c.inner.State()
	if err != nil {
		return 0, err
	}
	return state.InitProcessPid, nil
}

// Processes returns the host's pids of the container's processes.
func (c *Container) Processes() ([]int, error) {
	pids, err := c.inner.Processes()
	if err != nil && c.inner.Config().RootlessCgroups {
		err = fmt.Errorf("%w\nhint: this needs a cgroup, which an ordinary user gets from systemd on cgroup v2", err)
	}
	return pids, err
}
