package container

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/manager"
	"github.com/opencontainers/runc/libcontainer/specconv"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// Cgroup is a container's cgroup. It is chosen before it is made, so that it can always be removed.
type Cgroup struct {
	Config *cgroups.Cgroup   `json:"cgroup"`
	Paths  map[string]string `json:"cgroupPaths"`
}

// CgroupRequest says which cgroup is wanted.
type CgroupRequest struct {
	// Path is the spec's. Without one, the cgroup is named after Name.
	Path, Name string
	// Systemd and Rootless choose the driver. Nil leaves it to us.
	Systemd, Rootless *bool
	// PreferSystemd picks that driver where it works, unless Path or Systemd says otherwise.
	PreferSystemd bool
}

// ChooseCgroup picks the driver and the name, and notes in facts what they can enforce.
func ChooseCgroup(r CgroupRequest, facts *spec.Cgroup) (Cgroup, error) {
	rootless := !host.Privileged()
	if r.Rootless != nil {
		rootless = *r.Rootless
	}
	choose := func(systemd bool) (Cgroup, error) {
		named := &specs.Spec{Linux: &specs.Linux{CgroupsPath: r.Path}}
		config, err := cgroupConfig(named, "aisb-"+r.Name, systemd, rootless)
		if err != nil {
			return Cgroup{}, err
		}
		if systemd && r.Path == "" {
			config.ScopePrefix, config.Name, _ = strings.Cut(config.Name, "-")
		}
		paths, err := host.ProbeCgroup(config, nil, facts)
		if err != nil {
			return Cgroup{}, fmt.Errorf("find a cgroup for the container: %w", err)
		}
		return Cgroup{config, paths}, nil
	}
	if r.Systemd != nil {
		return choose(*r.Systemd)
	}
	if r.Path == "" && r.PreferSystemd && host.HasSystemd() {
		if cgroup, err := choose(true); err == nil || !rootless {
			return cgroup, err
		}
		// The user's bus does not answer. Hardening says what that costs.
	}
	return choose(false)
}

func cgroupConfig(s *specs.Spec, name string, systemd, rootless bool) (*cgroups.Cgroup, error) {
	return specconv.CreateCgroupConfig(&specconv.CreateOpts{
		Spec: s, CgroupName: name, UseSystemdCgroup: systemd, RootlessCgroups: rootless,
	}, nil)
}

// config puts back the empty resources that JSON drops, and that managers need.
func (g Cgroup) config() *cgroups.Cgroup {
	config := *g.Config
	config.Resources = &cgroups.Resources{}
	return &config
}

// Probe notes in facts what the cgroup can enforce.
func (g Cgroup) Probe(facts *spec.Cgroup) error {
	_, err := host.ProbeCgroup(g.config(), g.Paths, facts)
	return err
}

// remove removes the cgroup once it is empty. Without kill it leaves one that stays in use.
func (g Cgroup) remove(kill bool) error {
	if g.Config == nil || !slices.ContainsFunc(slices.Collect(maps.Values(g.Paths)), files.Exists) {
		return nil
	}
	m, err := manager.NewWithPaths(g.config(), g.Paths)
	if err != nil {
		return err
	}
	err = retry("the container's processes do not end", func() (bool, error) {
		pids, _ := m.GetAllPids() // no cgroup has none
		if kill && len(pids) > 0 {
			for _, pid := range pids {
				_ = unix.Kill(pid, unix.SIGKILL) // it may have just exited
			}
			_ = m.Freeze(cgroups.Thawed) // cgroup v1's freezer holds back even SIGKILL
		}
		return len(pids) == 0, nil
	})
	switch {
	case err == nil:
		return m.Destroy()
	case kill:
		return err
	}
	return nil
}

// OwnCgroup is the resource for a cgroup that is named after its run, so that all
// in it is the run's. It is still found if the container's directory is lost.
type OwnCgroup struct {
	store.Base
	Cgroup
}

// Kind implements [store.Resource].
func (*OwnCgroup) Kind() string { return "cgroup" }

// LastsUntilDelete implements [store.Lasting]: a stopped container still has its counters.
func (*OwnCgroup) LastsUntilDelete() {}

// Release implements [store.Resource].
func (g *OwnCgroup) Release(*store.Run, store.Outcome) error { return g.remove(true) }

// SetResources gives the container the limits of s. Its device rules stay as they are, as in runc.
func (c *Container) SetResources(s *specs.Spec) error {
	config := c.inner.Config()
	cgroup := *config.Cgroups
	wanted, err := cgroupConfig(s, c.ID, cgroup.Systemd, cgroup.Rootless)
	if err != nil {
		return err
	}
	wanted.Devices, wanted.SkipDevices = cgroup.Devices, true
	cgroup.Resources = wanted.Resources
	config.Cgroups = &cgroup
	return c.inner.Set(config)
}
