package launch

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/container"
	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/monitor"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/agent"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/record"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

const stateVersion = 2

// state is what later calls know of a container. The plan has the values of its
// variables, which is why this is in the state directory and not in the journal.
type state struct {
	Version int        `json:"version"`
	Plan    *spec.Plan `json:"plan"`
	container.Cgroup
	RunDir string         `json:"runDir"`
	Agent  agent.Defaults `json:"briefing,omitzero"`
	Image  *record.Image  `json:"image,omitempty"`
	stateV1
}

var errStateVersion = errors.New("hint: use the release that created it")

// Container is a container, with its plan and its run.
type Container struct {
	*container.Container
	// Run is nil for a container whose creator died before it saved the state.
	Run   *store.Run
	state state

	// These are set only in the process that created the container.
	monitor *monitor.Monitor
	first   *Process
	missing func(needs bool) []string
}

// Load returns a container that was created. It takes no lock, since a hook may
// ask about its container while its caller holds that.
func Load(root, id string) (*Container, error) {
	c, err := open(root, id)
	if err != nil {
		return nil, err
	}
	var inner errgroup.Group // each of the two states takes milliseconds to decode
	inner.Go(c.Load)
	ourErr := c.loadState()
	if err := cmp.Or(ourErr, inner.Wait()); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// List returns the containers of a state directory, closed.
func List(root string) (containers []*Container, err error) {
	ids, err := container.Store{Root: root}.IDs()
	for _, id := range ids {
		if c, err := Load(root, id); err == nil { // the rest are half made, or another runtime's
			c.Close()
			containers = append(containers, c)
		}
	}
	return containers, err
}

// open returns a container in whatever state it is, unread.
func open(root, id string) (*Container, error) {
	dir, err := container.Store{Root: root}.Open(id)
	return &Container{Container: dir}, err
}

func (c *Container) load() error {
	if err := c.loadState(); err != nil {
		return err
	}
	return c.Load()
}

func (c *Container) loadState() error {
	s, err := container.ReadState[state](c.Container)
	if err != nil {
		return err
	}
	if s.Version < 1 || s.Version > stateVersion {
		return fmt.Errorf("container %s has state version %d, and this release reads up to %d\n%w",
			c.ID, s.Version, stateVersion, errStateVersion)
	}
	c.state = s
	if c.Run == nil && s.RunDir != "" {
		c.Run = store.Open(s.RunDir)
		if c.Run.Name == "" { // its history is gone, or was never begun
			c.Run.Version, c.Run.Root, c.Run.Name = s.Version, filepath.Dir(c.Dir()), c.ID
		}
	}
	return nil
}

// Close closes this process's files of the container. It changes nothing.
func (c *Container) Close() {
	if c.Run != nil {
		c.Run.Close()
	}
	c.Container.Close()
}

// Plan returns the plan that the container runs under.
func (c *Container) Plan() *spec.Plan { return c.state.Plan }

// Agent returns what the name of the container's agent implied.
func (c *Container) Agent() agent.Defaults { return c.state.Agent }

// Image returns the container's image, or nil.
func (c *Container) Image() *record.Image { return c.state.Image }

func (c *Container) records() bool { return c.Plan().Policy.Record != "" }

// Start lets a container that an engine created run its process.
func (c *Container) Start() error {
	if err := c.Lock(0); err != nil {
		return err
	}
	defer c.Unlock()
	return c.startLocked()
}

func (c *Container) startLocked() error {
	if err := c.CheckStartable(); err != nil {
		if c.hasLostMonitor() {
			return monitor.ErrGone
		}
		return err
	}
	// The monitor vouches that every resource is attached, and so for the fence.
	if err := monitor.Begin(c.Dir()); err != nil {
		return err
	}
	return c.Inner().Exec()
}

// Update changes the container's resources, within its policy. change is given the current ones.
func (c *Container) Update(change func(*specs.LinuxResources) error) error {
	if err := c.Lock(0); err != nil {
		return err
	}
	defer c.Unlock()
	if err := c.load(); err != nil { // another update may have come first
		return err
	}
	resources := c.Plan().Spec.Linux.Resources
	devices := resources.Devices
	resources.Devices = nil
	if err := change(resources); err != nil {
		return err
	}
	resources.Devices = devices
	h, err := host.Probe()
	if err != nil {
		return err
	}
	if err := c.state.Probe(&h.Cgroup); err != nil {
		return err
	}
	if c.state.Plan, err = c.Plan().Update(resources, h); err != nil {
		return err
	}
	if err := c.SetResources(c.Plan().Spec); err != nil {
		return err
	}
	if err := container.SaveState(c.Container, c.state); err != nil || !c.records() {
		return err
	}
	return record.DraftOf(c.Run).SetLimits(c.Plan().Limits)
}

// Signal signals the container's first process, or with all every one.
func (c *Container) Signal(sig unix.Signal, all bool) error {
	if sig == unix.SIGKILL {
		c.markKilled()
	}
	return c.Container.Signal(sig, all)
}

// markKilled keeps a record from blaming the end on anything else.
func (c *Container) markKilled() {
	if c.Run != nil && c.Inner() != nil && c.records() && !c.HasStopped() {
		c.Run.MarkKilled()
	}
}
