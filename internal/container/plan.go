package container

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/runc/libcontainer/specconv"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/agent"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/guard"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/record"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// Request is what every door hands over: a spec and a policy.
type Request struct {
	ID     string
	Door   spec.Door
	Spec   *specs.Spec
	Policy spec.Policy
	Host   spec.Host
	// Bundle is what the spec's relative paths are relative to.
	Bundle string
	// Furnish, if set, fills the root file system once it has a place.
	Furnish func() error
	// Begin, if set, is called with the first process after the pre-start
	// hooks, and Leave by whoever sees the run end or fail.
	Begin func(pid int) error
	Leave func()
	// Staging are where Furnish mounts something for the container to take over.
	Staging []string
	// Hold, if set, returns locks that must last as long as the container.
	Hold func() []*os.File
	// Guard, if set, is for the monitor to keep up.
	Guard *guard.Job

	// These are for the record: our version, the image, the host's path of the
	// workspace if it has one, and patterns for what to leave out of it.
	Runtime         string
	Image           *record.Image
	WorkspaceOnHost string
	Unrecorded      []string

	// Systemd and Rootless choose the cgroup driver. Nil leaves it to us.
	Systemd, Rootless     *bool
	NoPivot, NoNewKeyring bool
}

// Plan briefs the agent and hardens a request for this host. It starts and writes nothing.
func (s Store) Plan(r Request) (*spec.Plan, agent.Briefing, error) {
	st, err := s.plan(r)
	return st.Plan, st.Briefing, err
}

func (s Store) plan(r Request) (st state, err error) {
	if err := checkID(r.ID); err != nil {
		return st, err
	}
	st.Version, st.Staging, st.Image = stateVersion, r.Staging, r.Image
	if st.Cgroup, st.CgroupPaths, err = s.chooseCgroup(&r); err != nil {
		return st, err
	}
	st.Briefing, err = agent.Brief(agent.Request{Door: r.Door, ID: r.ID, Bundle: r.Bundle, Host: r.Host, Spec: r.Spec, Policy: &r.Policy})
	if err != nil {
		return st, err
	}
	r.Host.Joined = host.JoinedNamespaces(r.Spec)
	r.Host.EngineSockets = host.EngineSockets(r.Spec, r.Bundle)
	r.Host.ResolvConf = filepath.Join(s.dir(r.ID), resolvName)
	r.Host.NoResolvConf = r.Door != spec.DoorSandbox && host.LacksResolvConf(r.Spec, r.Bundle)
	if st.Plan, err = spec.Harden(r.Door, r.ID, r.Spec, r.Policy, r.Host); err == nil {
		s.equip(r.ID, st.Plan)
	}
	return st, err
}

// Cgroup returns which limits a new container could be held to.
func (s Store) Cgroup() (spec.Cgroup, error) {
	h, err := host.Probe()
	r := Request{ID: "probe", Door: spec.DoorSandbox, Spec: &specs.Spec{}, Host: h}
	if err == nil {
		_, _, err = s.chooseCgroup(&r)
	}
	return r.Host.Cgroup, err
}

// chooseCgroup picks the driver and the name, and notes in r what they can enforce.
func (s Store) chooseCgroup(r *Request) (*cgroups.Cgroup, map[string]string, error) {
	named := &specs.Spec{Linux: &specs.Linux{}}
	if r.Spec.Linux != nil {
		named.Linux.CgroupsPath = r.Spec.Linux.CgroupsPath
	}
	path := named.Linux.CgroupsPath
	rootless := !host.Privileged()
	if r.Rootless != nil {
		rootless = *r.Rootless
	}
	choose := func(systemd bool) (*cgroups.Cgroup, map[string]string, error) {
		config, err := cgroupConfig(named, "aisb-"+s.uniqueName(r.ID), systemd, rootless)
		if err != nil {
			return nil, nil, err
		}
		if systemd && path == "" {
			config.ScopePrefix, config.Name, _ = strings.Cut(config.Name, "-")
		}
		paths, err := host.ProbeCgroup(config, nil, &r.Host.Cgroup)
		if err != nil {
			return nil, nil, fmt.Errorf("find a cgroup for the container: %w", err)
		}
		return config, paths, nil
	}
	if r.Systemd != nil {
		return choose(*r.Systemd)
	}
	// An engine says which driver it uses, and so does a path of its own.
	if path == "" && (r.Door != spec.DoorEngine || os.Geteuid() != 0) && host.HasSystemd() {
		if config, paths, err := choose(true); err == nil || !rootless {
			return config, paths, err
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
