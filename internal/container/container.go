package container

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/runc/libcontainer"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/monitor"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/reexec"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/agent"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/record"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/scratch"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"

	// Without it libcontainer cannot set device rules.
	_ "github.com/opencontainers/cgroups/devices"
	// It enters the container's namespaces before Go starts.
	_ "github.com/opencontainers/runc/libcontainer/nsenter"
)

const stateVersion = 1

// state is what aisb.json holds. The plan has the values of the container's
// variables, so the file is its owner's alone.
type state struct {
	Version int        `json:"version"`
	Plan    *spec.Plan `json:"plan"`
	// Cgroup is recorded before it is made, so that it can always be removed.
	Cgroup      *cgroups.Cgroup   `json:"cgroup"`
	CgroupPaths map[string]string `json:"cgroupPaths"`
	RunDir      string            `json:"runDir"`
	// Briefing is what the agent's name implied.
	Briefing agent.Briefing `json:"briefing,omitzero"`
	// Lease stands for the network namespace. A shared one is known only once it is joined.
	Lease string `json:"lease,omitempty"`
	// Staging is as in the request, until it has been unmounted.
	Staging []string      `json:"staging,omitempty"`
	Image   *record.Image `json:"image,omitempty"`
}

// Container is one container of a store.
type Container struct {
	ID    string
	store Store
	dir   *os.File
	state state
	inner *libcontainer.Container

	// These are set only in the process that created the container.
	owner              *os.File
	monitor, earlyGate reexec.Early
	monitorGone        <-chan struct{}
	gate               *exec.Cmd
	scratch            *scratch.Dir
	workspace          *os.File
	// outputs are a detached sandbox's standard output and error, for its record.
	outputs [2]*os.File
}

func (c *Container) path(name string) string { return filepath.Join(c.store.dir(c.ID), name) }

// Plan returns the plan that the container runs under.
func (c *Container) Plan() *spec.Plan { return c.state.Plan }

// Image returns the container's image, or nil.
func (c *Container) Image() *record.Image { return c.state.Image }

// Run returns the container's history.
func (c *Container) Run() store.Run { return store.Run{ID: c.ID, Dir: c.state.RunDir} }

// Inner returns libcontainer's view, for the calls that policy has no say in.
func (c *Container) Inner() *libcontainer.Container { return c.inner }

// Close releases the container's files. It changes nothing.
func (c *Container) Close() {
	c.dir.Close()
	c.owner.Close()
	c.workspace.Close()
	if c.scratch != nil {
		c.scratch.Close()
	}
}

// locked runs f under the container's lock, unless the container was deleted
// meanwhile: its id may belong to another by now.
func (c *Container) locked(f func() error) error {
	if err := files.Flock(c.dir, unix.LOCK_EX); err != nil {
		return err
	}
	defer c.unlock()
	if !files.IsAt(c.dir, c.dir.Name()) {
		return fmt.Errorf("%w: %s", ErrNotExist, c.ID)
	}
	return f()
}

func (c *Container) unlock() { _ = files.Flock(c.dir, unix.LOCK_UN) } // cannot fail on an open file

func (c *Container) save() error { return files.WriteJSON(c.path(stateName), c.state) }

func (c *Container) load() (err error) {
	c.state, err = files.ReadJSON[state](c.path(stateName))
	if err == nil && c.state.Version != stateVersion {
		return fmt.Errorf("container %s has state version %d, and this release reads %d\nhint: use the release that created it", c.ID, c.state.Version, stateVersion)
	}
	if err == nil {
		c.state.Cgroup.Resources = &cgroups.Resources{} // JSON drops an empty one, and managers need it
		c.inner, err = libcontainer.Load(c.path(innerName), c.ID)
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, libcontainer.ErrNotExist) {
		return fmt.Errorf("%w: %s", ErrNotExist, c.ID)
	}
	return err
}

// Start lets a created container run its process.
func (c *Container) Start() error {
	return c.locked(func() error {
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
		// The monitor comes last in Create, so it also vouches for the fence.
		if err := monitor.Begin(c.dir.Name()); err != nil {
			return err
		}
		return c.inner.Exec()
	})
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
	first, _ := c.pid()
	pids, err := c.Processes()
	for _, pid := range pids {
		if pid != first {
			_ = unix.Kill(pid, sig) // it may have just exited
		}
	}
	return err
}

func (c *Container) pid() (int, error) {
	state, err := c.inner.State()
	if err != nil {
		return 0, err
	}
	return state.InitProcessPid, nil
}

// Processes returns the host's pids of the container's processes.
func (c *Container) Processes() ([]int, error) {
	pids, err := c.inner.Processes()
	if err != nil && c.state.Cgroup.Rootless {
		err = fmt.Errorf("%w\nhint: this needs a cgroup, which an ordinary user gets from systemd on cgroup v2", err)
	}
	return pids, err
}

// Update changes the container's resources, within its policy. change is given
// the current ones.
func (c *Container) Update(change func(*specs.LinuxResources) error) error {
	return c.locked(func() error {
		if err := c.load(); err != nil {
			return err
		}
		resources := c.Plan().Spec.Linux.Resources
		devices := resources.Devices
		resources.Devices = nil
		if err := change(resources); err != nil {
			return err
		}
		resources.Devices = devices // as in runc, they stay as they are
		h, err := host.Probe()
		if err != nil {
			return err
		}
		if _, err := host.ProbeCgroup(c.state.Cgroup, c.state.CgroupPaths, &h.Cgroup); err != nil {
			return err
		}
		plan, err := c.Plan().Update(resources, h)
		if err != nil {
			return err
		}
		wanted, err := cgroupConfig(plan.Spec, c.ID, c.state.Cgroup.Systemd, c.state.Cgroup.Rootless)
		if err != nil {
			return err
		}
		config := c.inner.Config()
		cgroup := *config.Cgroups
		cgroup.Resources, config.Cgroups = wanted.Resources, &cgroup
		cgroup.Devices, cgroup.SkipDevices = c.inner.Config().Cgroups.Devices, true
		if err := c.inner.Set(config); err != nil {
			return err
		}
		c.state.Plan = plan
		return c.save()
	})
}
