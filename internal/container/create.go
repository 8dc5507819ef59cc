package container

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/opencontainers/runc/libcontainer"
	"github.com/opencontainers/runc/libcontainer/configs"
	"github.com/opencontainers/runc/libcontainer/seccomp"
	"github.com/opencontainers/runc/libcontainer/specconv"
	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/gate"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/monitor"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/pid1"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/reexec"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/fence"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// Create is the one path from a request to a container that is fenced, watched
// and ready to start. If a step fails, nothing is left.
func (s Store) Create(r Request, io IO) (_ *Container, _ *Process, err error) {
	if !seccomp.Enabled {
		return nil, nil, errors.New("this binary was built without seccomp, and will not start a container without it\n" +
			"hint: build it with make install, or with go build -tags seccomp,runc_nocriu and libseccomp-dev")
	}
	st, err := s.plan(r)
	if err != nil {
		return nil, nil, err
	}
	// The gate boots on another core while we furnish and launch.
	var early reexec.Early
	if gate.CanStartEarly(st.Plan.Network) {
		early = reexec.StartEarly(func() (*reexec.Process, error) { return gate.Start(r.ID) })
		defer early.Dismiss()
	}
	if err := cmp.Or(io.check(st.Plan.Spec.Process), checkRecord(st.Plan, io)); err != nil {
		return nil, nil, err
	}
	c, err := s.claim(r.ID, !io.Detach)
	if err != nil {
		return nil, nil, s.explainFull(err)
	}
	c.state, c.earlyGate = st, early
	defer func() { c.monitor.Dismiss() }()
	var first *Process
	defer func() {
		if err != nil {
			err = errors.Join(s.explainFull(err), c.abandon(first))
			return
		}
		c.unlock()
	}()

	if err := c.furnish(r); err != nil {
		return nil, nil, err
	}
	fenced := c.fenceAlongside(r)
	first, err = c.launch(r, io) // which runs the hook that seeds
	lease, fenceErr := fenced(first)
	if fenceErr == nil {
		defer lease.Close()
	}
	if err = cmp.Or(c.reportSeeding(), explainLaunch(err), fenceErr); err != nil {
		return nil, nil, err
	}
	if err := c.settleIn(r, first.Pid); err != nil {
		return nil, nil, err
	}
	if err := c.watch(r, first.Pid, lease); err != nil {
		return nil, nil, err
	}
	for _, warning := range st.Plan.Warnings {
		logrus.Warn(warning)
	}
	return c, first, io.writePid(first.Pid)
}

// furnish writes what must exist before the container does.
func (c *Container) furnish(r Request) error {
	entry := store.Run{ID: c.ID, Root: c.store.Root}
	if r.Image != nil {
		entry.Image = r.Image.Digest
	}
	if r.Door != spec.DoorEngine {
		entry.Project, _ = unix.Getwd() // without one, the run is found by its id alone
	}
	// The state comes first, so that delete finds an entry that was only begun.
	name := c.store.uniqueName(c.ID)
	c.state.RunDir = store.Dir(name)
	if !c.Plan().Network.Shared {
		c.state.Lease = c.path(leaseName)
	}
	if err := c.save(); err != nil {
		return err
	}
	if err := store.Add(entry, name, r.Door == spec.DoorEngine); err != nil {
		c.state.RunDir = ""
		return err
	}
	if err := files.Replace(c.path(resolvName), []byte("nameserver "+fence.Resolver.String()+"\n"), 0o644); err != nil {
		return err
	}
	if c.mountsTrust() {
		if err := files.Replace(c.path(trustName), nil, 0o644); err != nil {
			return err
		}
	}
	if err := c.makeScratch(); err != nil || r.Furnish == nil {
		return err
	}
	return r.Furnish()
}

// launch has libcontainer make the container, whose first process then waits.
func (c *Container) launch(r Request, io IO) (*Process, error) {
	config, err := c.configure(r)
	if err != nil {
		return nil, err
	}
	// libcontainer hands this to the first process, which has no use for more threads.
	os.Setenv("GOMAXPROCS", "1")
	if c.inner, err = libcontainer.Create(c.path(innerName), c.ID, config); err != nil {
		return nil, err
	}
	return c.spawn(c.Plan().Spec.Process, io, nil, true)
}

func (c *Container) configure(r Request) (*configs.Config, error) {
	s, linux := *c.Plan().Spec, *c.Plan().Spec.Linux
	if s.Linux = &linux; r.Door == spec.DoorSandbox {
		linux.Seccomp = pid1.Loosen(linux.Seccomp)
	}
	if err := c.addSeedHook(&s); err != nil {
		return nil, err
	}
	// specconv takes the bundle to be the working directory.
	if err := os.Chdir(r.Bundle); err != nil {
		return nil, err
	}
	chosen := c.state.Cgroup
	config, err := specconv.CreateLibcontainerConfig(&specconv.CreateOpts{
		Spec: &s, CgroupName: chosen.Name, UseSystemdCgroup: chosen.Systemd,
		RootlessEUID: os.Geteuid() != 0, RootlessCgroups: chosen.Rootless,
		NoPivotRoot: r.NoPivot, NoNewKeyring: r.NoNewKeyring,
	})
	if err != nil {
		return nil, err
	}
	config.Cgroups.ScopePrefix, config.Rootfs = chosen.ScopePrefix, files.Real(config.Rootfs)
	return config, checkConfigUTF8(config)
}

// explainLaunch names the usual reasons why an ordinary user gets no container.
func explainLaunch(err error) error {
	switch {
	case err == nil:
	case strings.Contains(err.Error(), "MOUNT_ATTR_IDMAP"):
		return fmt.Errorf("%w\nhint: root's sandbox needs a file system with idmapped mounts, such as ext4, xfs or btrfs; elsewhere, run as an ordinary user", err)
	case strings.Contains(err.Error(), `mounting "overlay"`):
		return fmt.Errorf("%w\nhint: an overlay needs XDG_DATA_HOME on a local file system such as ext4, xfs or btrfs, and as root Linux 5.19", err)
	case host.UsernsAdvice() != "":
		return fmt.Errorf("%w\nhint: %s", err, host.UsernsAdvice())
	}
	return err
}

// explainFull says where a start needs room. libcontainer passes on only the text of an error.
func (s Store) explainFull(err error) error {
	if text := err.Error(); strings.Contains(text, unix.ENOSPC.Error()) && !strings.Contains(text, "hint: ") {
		return fmt.Errorf("%w\nhint: make room in %s or %s, or move them with --root and XDG_DATA_HOME", err, s.Root, host.DataDir())
	}
	return err
}

// fence closes the container's network, and returns its lease on the gate.
func (c *Container) fence(r Request, pid int) (_ *os.File, err error) {
	plan := c.Plan()
	if plan.Network.Shared {
		lock, err := c.store.lockLeases()
		if err != nil {
			return nil, err
		}
		defer lock.Close()
		if c.state.Lease, err = gate.LeasePath(lock.Name(), gate.NetnsOf(pid)); err != nil {
			return nil, err
		}
		if err := c.save(); err != nil {
			return nil, err
		}
	}
	admission, err := gate.Admit(gate.Member{
		ID: c.ID, Pid: pid, Lease: c.state.Lease, Network: plan.Network,
		Inherit:   plan.Policy.Net == "" && len(plan.Policy.Allow)+len(plan.Policy.Deny)+len(plan.Policy.Secrets)+len(plan.Policy.CA) == 0,
		Joined:    plan.Network.Shared && c.netnsPath() != "",
		HostAddrs: r.Host.Addrs, Log: c.Run().GateLog(), Early: c.earlyGate,
	})
	if err != nil {
		return nil, err
	}
	c.gate = admission.Gate
	if err := c.trust(admission.Network); err != nil {
		admission.Lease.Close()
		return nil, err
	}
	if admission.Inherited {
		plan.Network = admission.Network
		if err := c.save(); err != nil {
			admission.Lease.Close()
			return nil, err
		}
	}
	return admission.Lease, nil
}

// netnsPath returns the path of the network namespace that the container joined.
func (c *Container) netnsPath() string {
	ns, _ := spec.Namespace(c.Plan().Spec, specs.NetworkNamespace)
	return ns.Path
}

func (s Store) lockLeases() (*os.File, error) {
	if err := os.MkdirAll(s.dir(leasesName), 0o700); err != nil {
		return nil, err
	}
	return files.Lock(s.dir(leasesName), unix.LOCK_EX)
}

func (c *Container) startMonitor() {
	c.monitor = reexec.StartEarly(func() (*reexec.Process, error) { return monitor.Start(c.ID) })
}

func (c *Container) watch(r Request, pid int, lease *os.File) error {
	config := monitor.Config{
		ID: c.ID, Root: c.store.Root, RunDir: c.state.RunDir,
		Timeout: time.Duration(c.Plan().Limits.Timeout), Cgroups: c.state.CgroupPaths,
		Record: c.Records(), Concludes: c.scratch != nil, Dir: c.dir.Name(), Pid: pid,
	}
	if c.owner != nil {
		config.Owner = c.owner.Name()
	}
	held := monitor.Files{Lease: lease, Workspace: c.workspace, Outputs: c.outputs}
	if r.Hold != nil {
		held.Locks = r.Hold()
	}
	if c.monitor == nil {
		c.startMonitor()
	}
	p, err := c.monitor()
	if err == nil {
		c.monitorGone, err = monitor.Assign(p, config, held)
	}
	return err
}

// abandon undoes a Create that failed.
func (c *Container) abandon(first *Process) error {
	defer c.Close()
	if first != nil {
		first.abort()
	}
	if c.state.RunDir != "" && c.Plan().Door != spec.DoorEngine {
		defer os.RemoveAll(c.state.RunDir)
	}
	return c.destroy()
}
