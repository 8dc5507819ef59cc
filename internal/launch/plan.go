// Package launch is the one path of every run: [NewPlan] says what it would do,
// [Start] does it, and [Container.Wait] or [Delete] ends it.
package launch

import (
	"cmp"
	"errors"
	"os"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/container"
	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/gate"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/reexec"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/agent"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/home"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/image"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/layout"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/record"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/space"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// kinds are all the kinds of resource that a journal can list.
var kinds = append(store.Kinds{
	store.KindOf[container.OwnCgroup](),
	store.KindOf[record.Logs](),
	store.KindOf[store.Scratch](),
	store.KindOf[agent.Seeder](),
	store.KindOf[agent.LoginSaver](),
	store.KindOf[home.MountCheck](),
	store.KindOf[space.Watcher](),
	store.KindOf[record.Recorder](),
	store.KindOf[gate.Network](),
}, layout.Kinds...)

// Request is what a door asks for.
type Request struct {
	Door spec.Door
	// Root is the state directory, and Name the container's id there. Named says that the caller chose it.
	Root, Name string
	Named      bool
	// Detach says that no caller will wait for the container's end.
	Detach bool
	// DryRun is for a plan that is only looked at. Its run gets no id of its own, so its paths are always the same.
	DryRun bool
	// Runtime is our version, for a record.
	Runtime string
	// Systemd and Rootless choose the cgroup driver. Nil leaves it to us.
	Systemd, Rootless *bool

	// Unshare lets [Request.Resolve] start an ordinary user's process over, in namespaces of its own.
	Unshare bool

	// [Request.Resolve] sets these.
	Policy  spec.Policy
	Host    spec.Host
	sources sources
	all     spec.Sources
	// unshared says that the process has started over. It may have started the monitor before.
	unshared bool
	monitor  reexec.Early

	// A bundle brings its spec, whose relative paths lie in Bundle.
	Spec                  *specs.Spec
	Bundle                string
	NoPivot, NoNewKeyring bool

	// A sandbox has a Command, or else a shell.
	Command  []string
	Terminal bool
	// NoFiles plans a sandbox without its files, to learn what its network would be.
	NoFiles bool
	// image is set by [Request.Pull].
	image *image.Image
}

// Plan is everything that one run would do. Nothing changes it.
type Plan struct {
	*spec.Plan
	Run *store.Run
	// Agent is what the name of the agent implied.
	Agent agent.Defaults
	Image *record.Image
	// Advice has warnings about the host, which are no part of the container's plan.
	Advice []string

	// missing is as in [layout.Sandbox.Missing].
	missing func(needs bool) []string

	config     container.Config
	detach     bool
	membership gate.Membership
	// home is the name of a sandbox's home, if that is kept.
	home string
	// resources are prepared and attached in this order, and released in reverse.
	resources []store.Resource
	seeder    *agent.Seeder
	// These are as in the request.
	unshared bool
	monitor  reexec.Early
}

// NewPlan turns a request into a plan or a refusal. It reads the host, and changes nothing.
func NewPlan(r Request) (*Plan, error) {
	if err := container.CheckID(r.Name); err != nil {
		return nil, err
	}
	id := r.Name
	if !r.DryRun {
		id = store.NewID(r.Name)
	}
	p := &Plan{Run: store.New(r.Root, r.Name, id), detach: r.Detach, unshared: r.unshared, monitor: r.monitor}
	var cgroup errgroup.Group // systemd takes a while to answer
	wanted, facts := r.cgroupRequest(id), r.Host.Cgroup
	cgroup.Go(func() (err error) {
		p.config.Cgroup, err = container.ChooseCgroup(wanted, &facts)
		return err
	})
	sandbox := &layout.Sandbox{}
	var err error
	if r.Door == spec.DoorSandbox {
		if sandbox, err = p.layOut(&r); err != nil {
			return nil, err
		}
	}
	if r.Door == spec.DoorEngine {
		r.Host.RunsCatatonit = host.RunsCatatonit(r.Spec, r.Bundle)
	}
	if p.membership, err = r.membership(); err != nil {
		return nil, err
	}
	if r.Policy.Pod != nil {
		p.Run.Pod = *r.Policy.Pod
	}
	if err := cgroup.Wait(); err != nil {
		return nil, err
	}
	r.Host.Cgroup = facts
	if err := p.harden(r, sandbox); err != nil {
		return nil, err
	}
	if r.Door != spec.DoorEngine {
		p.Run.Project, _ = unix.Getwd() // without one, the run is found by its name alone
	}
	if sandbox.Shape.Project {
		p.Run.Project, p.Run.HasProject = sandbox.Shape.Dir, true
	}
	if p.Policy.Record != "" && r.Detach && r.Door != spec.DoorSandbox {
		return nil, errors.New("record needs a caller that sees the bundle's run end\nhint: drop --detach")
	}
	p.listResources(r, sandbox)
	return p, nil
}

// layOut gives the request of a sandbox its spec.
func (p *Plan) layOut(r *Request) (sandbox *layout.Sandbox, err error) {
	asked := layout.Request{
		Run: p.Run, Policy: r.Policy, Host: r.Host, Named: r.Named, DryRun: r.DryRun,
		Command: r.Command, PolicyFile: r.sources.policyPath(), OwnersHome: r.sources.OwnersHome,
	}
	if asked.Agent, err = agent.FilesOf(r.Policy, r.Host.Home, r.Command); err != nil {
		return nil, err
	}
	r.Policy.Masks = slices.Concat(r.Policy.Masks, asked.Agent.Masks)
	asked.Policy = r.Policy
	if r.Policy.Image != "" {
		if asked.Image, err = r.findImage(); err != nil {
			return nil, err
		}
		p.Image = &record.Image{Ref: cmp.Or(asked.Image.Ref, r.Policy.Image), Digest: asked.Image.Digest}
		p.Run.Image = asked.Image.Digest
	}
	if r.NoFiles {
		sandbox = layout.PlanEmpty(asked)
	} else if sandbox, err = layout.Plan(asked); err != nil {
		return nil, err
	}
	p.Advice, p.home, p.missing = sandbox.Warnings, sandbox.Home, sandbox.Missing
	r.Spec, r.Bundle = spec.Sandbox(sandbox.Layout, r.Policy), "."
	r.Spec.Process.Terminal = r.Terminal
	if r.Policy.Image == "" || !r.Policy.Temp { // or else it is libcontainer's, 022
		r.Spec.Process.User.Umask = new(umask())
	}
	return sandbox, nil
}

func umask() uint32 {
	mask := unix.Umask(0)
	unix.Umask(mask)
	return uint32(mask)
}

// harden applies the agent's defaults and the policy to the spec, for this host.
func (p *Plan) harden(r Request, sandbox *layout.Sandbox) (err error) {
	p.config.Bundle, p.config.NoPivot, p.config.NoNewKeyring = r.Bundle, r.NoPivot, r.NoNewKeyring
	var checkout string
	if r.Policy.Agent != "" && sandbox.Shape.Project {
		checkout, _ = home.CheckoutOf(sandbox.Layout.Dir)
	}
	p.Agent, err = agent.Apply(agent.Request{
		Door: r.Door, ID: r.Name, Bundle: r.Bundle, Host: r.Host, Spec: r.Spec, Policy: &r.Policy,
		Files: sandbox.Agent, Project: sandbox.Layout.Dir, Checkout: checkout, Home: sandbox.Home, Shows: sandbox.Shows,
	})
	if err != nil {
		return err
	}
	for _, name := range r.Policy.Env {
		if _, set := os.LookupEnv(name); !set && !slices.Contains(p.Agent.Supplied, name) {
			p.Advice = append(p.Advice, "env: "+name+" is not set here, so it is not set in the sandbox")
		}
	}
	r.Host.Joined = host.JoinedNamespaces(r.Spec)
	r.Host.EngineSockets = host.EngineSockets(r.Spec, r.Bundle)
	r.Host.ResolvConf = gate.ResolvConf(p.Run)
	r.Host.NoResolvConf = r.Door != spec.DoorSandbox && host.LacksResolvConf(r.Spec, r.Bundle)
	if r.Policy.Record != "" {
		r.Policy.Record = files.Real(r.Policy.Record) // the sandbox may plant a link on the way later
	}
	p.Plan, err = spec.Harden(r.Door, r.Name, r.Spec, r.Policy, r.Host)
	return err
}

func (r Request) cgroupRequest(name string) container.CgroupRequest {
	wanted := container.CgroupRequest{Name: name, Systemd: r.Systemd, Rootless: r.Rootless}
	// An engine of root's says which driver it uses.
	wanted.PreferSystemd = r.Door != spec.DoorEngine || os.Geteuid() != 0
	if r.Spec != nil && r.Spec.Linux != nil {
		wanted.Path = r.Spec.Linux.CgroupsPath
	}
	return wanted
}

// Cgroup returns which limits a new sandbox could be held to.
func Cgroup() (spec.Cgroup, error) {
	h, err := host.Probe()
	if err == nil {
		_, err = container.ChooseCgroup(Request{Door: spec.DoorSandbox}.cgroupRequest("probe"), &h.Cgroup)
	}
	return h.Cgroup, err
}

func (p *Plan) listResources(r Request, sandbox *layout.Sandbox) {
	network := gate.Plan(p.Run, p.Plan, p.home, r.Host.Addrs, p.membership)
	p.seeder = agent.PlanSeeding(p.Run, p.Plan, p.Agent)

	var own []store.Resource
	if p.Spec.Linux.CgroupsPath == "" {
		own = append(own, &container.OwnCgroup{Cgroup: p.config.Cgroup})
	}
	if sandbox.Layer != nil {
		own = append(own, sandbox.Layer)
	}
	if p.detach && p.Door == spec.DoorSandbox {
		own = append(own, &record.Logs{Recorded: p.Policy.Record != ""})
	}
	own = append(own, &store.Scratch{}, p.seeder)
	if p.Agent.Saver != nil {
		own = append(own, p.Agent.Saver)
	}
	if points := p.HomeMountPoints(); len(points) > 0 {
		own = append(own, &home.MountCheck{Points: points})
	}
	p.resources = slices.Concat(own, sandbox.Resources)
	if r.Door != spec.DoorEngine { // nobody would read what it notes
		p.resources = append(p.resources, space.Plan(p.Plan))
	}
	if p.Policy.Record != "" {
		p.resources = append(p.resources, p.recorder(r.Runtime, sandbox))
	}
	// The network is released first, so that a record has the whole of the gate's log.
	p.resources = append(p.resources, network)
}

func (p *Plan) recorder(runtime string, sandbox *layout.Sandbox) *record.Recorder {
	m := record.Manifest{
		Runtime: runtime, ID: p.Run.Name, Door: p.Door, Command: p.Spec.Process.Args, Policy: p.Policy, Image: p.Image,
	}
	m.Policy.Net, m.Policy.Limits = p.Network.Mode, p.Limits
	start := record.Start{Manifest: m, Key: record.KeyPath(), Workspace: sandbox.Shape.OnHost, Skip: sandbox.Foreign}
	start.Inside, start.Layer = sandbox.Layout.Dir, sandbox.Layer
	if sandbox.Layer != nil && p.Policy.Temp {
		start.InLayer = sandbox.Layout.Dir
	}
	return &record.Recorder{Start: start}
}
