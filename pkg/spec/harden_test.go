package spec_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// engineSpec is a spec with an engine's generous defaults.
func engineSpec() *specs.Spec {
	s := spec.Template()
	caps := spec.Capabilities()
	s.Process.Capabilities = &specs.LinuxCapabilities{Bounding: caps, Effective: caps, Permitted: caps}
	s.Process.NoNewPrivileges = false
	s.Linux.Resources = &specs.LinuxResources{Memory: &specs.LinuxMemory{Limit: new(int64(-1))}}
	s.Mounts = append(s.Mounts,
		specs.Mount{Type: "bind", Source: "/engine/resolv.conf", Destination: "/etc/resolv.conf"},
		specs.Mount{Type: "bind", Source: "/engine/hosts", Destination: "/etc/hosts"},
		specs.Mount{Type: "cgroup2", Destination: "/cg", Options: []string{"rw"}},
		specs.Mount{Type: "tmpfs", Destination: "/big", Options: []string{"size=50%"}})
	return s
}

func harden(t *testing.T, door spec.Door, s *specs.Spec, flags string, h spec.Host) *spec.Plan {
	t.Helper()
	plan, err := spec.Harden(door, "id", s, given{flags: flags}.must(t), h)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func mountAt(plan *spec.Plan, destination string) specs.Mount {
	return plan.Spec.Mounts[slices.IndexFunc(plan.Spec.Mounts, func(m specs.Mount) bool {
		return m.Destination == destination
	})]
}

func TestDefaultsAreTightenedSilently(t *testing.T) {
	s := engineSpec()
	before, _ := json.Marshal(s)
	plan := harden(t, spec.DoorEngine, s, "", testHost)
	after, _ := json.Marshal(s)
	wantEqual(t, "the input", string(after), string(before))

	wantEqual(t, "warnings", plan.Warnings, nil)
	wantEqual(t, "capabilities", plan.Spec.Process.Capabilities, &specs.LinuxCapabilities{})
	wantEqual(t, "no-new-privileges", plan.Spec.Process.NoNewPrivileges, true)
	wantEqual(t, "limits", plan.Limits, spec.Limits{Memory: 4 * spec.GiB, Pids: 4096, TmpSize: 2 * spec.GiB})
	wantEqual(t, "memory plus swap", *plan.Spec.Linux.Resources.Memory.Swap, 4<<30)
	wantEqual(t, "/proc/sys", slices.Contains(plan.Spec.Linux.ReadonlyPaths, "/proc/sys"), true)
	wantEqual(t, "low ports", plan.Spec.Linux.Sysctl["net.ipv4.ip_unprivileged_port_start"], "0")
	wantEqual(t, "cgroup", spec.IsWritable(mountAt(plan, "/cg")), false)
	wantEqual(t, "hosts", spec.IsWritable(mountAt(plan, "/etc/hosts")), false)
	wantEqual(t, "resolv.conf", mountAt(plan, "/etc/resolv.conf").Source, testHost.ResolvConf)
	wantEqual(t, "network", plan.Network, spec.Network{
		Mode: spec.NetDeny, Shared: true, ResolvConf: "/engine/resolv.conf", Hosts: "/engine/hosts",
	})
}

func TestAbsentCapabilitiesAreNone(t *testing.T) {
	p, err := spec.HardenProcess(&specs.Process{Args: []string{"sh"}, Cwd: "/"}, spec.Policy{})
	wantEqual(t, "error", err, nil)
	wantEqual(t, "capabilities", p.Capabilities, &specs.LinuxCapabilities{})
}

func TestKeepRoot(t *testing.T) {
	plan := harden(t, spec.DoorEngine, engineSpec(), "insecure-keep-root=true", testHost)
	kept := plan.Spec.Process.Capabilities.Effective
	wantEqual(t, "chown", slices.Contains(kept, "CAP_CHOWN"), true)
	wantEqual(t, "raw sockets", slices.Contains(kept, "CAP_NET_RAW"), false)
	wantEqual(t, "announced", strings.Contains(plan.Warnings[0], "insecure-keep-root"), true)

	s := spec.Template()
	plan = harden(t, spec.DoorRun, s, "insecure-keep-root=true", testHost)
	wantEqual(t, "the template's", plan.Spec.Process.Capabilities.Effective, kept)
	wantEqual(t, "unasked", harden(t, spec.DoorRun, s, "", testHost).Spec.Process.Capabilities,
		&specs.LinuxCapabilities{})

	s.Process.Capabilities = &specs.LinuxCapabilities{}
	plan = harden(t, spec.DoorRun, s, "insecure-keep-root=true", testHost)
	wantEqual(t, "after --cap-drop ALL", len(plan.Spec.Process.Capabilities.Effective), 0)
	wantEqual(t, "explained", strings.Contains(plan.Warnings[0], "keeps no capability"), true)
}

func TestRefusals(t *testing.T) {
	without := func(kind specs.LinuxNamespaceType) func(*specs.Spec, *spec.Host) {
		return func(s *specs.Spec, _ *spec.Host) {
			s.Linux.Namespaces = slices.DeleteFunc(s.Linux.Namespaces, func(ns specs.LinuxNamespace) bool {
				return ns.Type == kind
			})
		}
	}
	for want, edit := range map[string]func(*specs.Spec, *spec.Host){
		"host's pid namespace":   without(specs.PIDNamespace),
		"host's mount namespace": without(specs.MountNamespace),
		"host's network namespace": func(_ *specs.Spec, h *spec.Host) {
			h.Joined = []specs.LinuxNamespaceType{specs.NetworkNamespace}
		},
		"CAP_NET_ADMIN": func(s *specs.Spec, _ *spec.Host) {
			s.Process.Capabilities.Ambient = []string{"CAP_NET_ADMIN"}
		},
		"--privileged": func(s *specs.Spec, _ *spec.Host) {
			s.Linux.Resources.Devices = []specs.LinuxDeviceCgroup{{Allow: true, Access: "rwm"}}
		},
		"/run/docker.sock": func(_ *specs.Spec, h *spec.Host) { h.EngineSockets = []string{"/run/docker.sock"} },
		"MemoryMax": func(s *specs.Spec, _ *spec.Host) {
			s.Annotations = map[string]string{"org.systemd.property.MemoryMax": "1"}
		},
		"pids.max": func(s *specs.Spec, _ *spec.Host) {
			s.Linux.Resources.Unified = map[string]string{"pids.max": "max"}
		},
		"netDevices": func(s *specs.Spec, _ *spec.Host) {
			s.Linux.NetDevices = map[string]specs.LinuxNetDevice{"eth1": {}}
		},
		"/second": func(s *specs.Spec, _ *spec.Host) {
			s.Mounts = append(s.Mounts, specs.Mount{Type: "proc", Destination: "/second"})
		},
		"read-only": func(s *specs.Spec, _ *spec.Host) {
			s.Mounts = append(s.Mounts, specs.Mount{Type: "bind", Source: "/sys/fs/cgroup/pids", Destination: "/cg"})
		},
		"process.args":   func(s *specs.Spec, _ *spec.Host) { s.Process.Args = nil },
		"no process":     func(s *specs.Spec, _ *spec.Host) { s.Process = nil },
		"no linux":       func(s *specs.Spec, _ *spec.Host) { s.Linux = nil },
		"ociVersion":     func(s *specs.Spec, _ *spec.Host) { s.Version = "2.0.0" },
		"only be mapped": func(s *specs.Spec, h *spec.Host) { s.Process.User.UID, h.User.UID = 5, 1000 },
	} {
		s, h := engineSpec(), testHost
		edit(s, &h)
		_, err := spec.Harden(spec.DoorEngine, "id", s, spec.Policy{}, h)
		wantError(t, err, want)
	}
}

func TestUplink(t *testing.T) {
	wantEqual(t, "run", harden(t, spec.DoorRun, engineSpec(), "", testHost).Network.Shared, false)
	wantEqual(t, "create", harden(t, spec.DoorEngine, engineSpec(), "", testHost).Network.Shared, true)
	wantEqual(t, "uplink host", harden(t, spec.DoorEngine, engineSpec(), "uplink=host", testHost).Network.Shared, false)

	joined := engineSpec()
	joined.Linux.Namespaces[4] = specs.LinuxNamespace{Type: specs.NetworkNamespace, Path: "/run/netns/pod"}
	wantEqual(t, "a path", harden(t, spec.DoorRun, joined, "uplink=host", testHost).Network.Shared, true)
	_, err := spec.Harden(spec.DoorRun, "id", joined, given{flags: "host-port=80"}.must(t), testHost)
	wantError(t, err, "host-port")
}

func TestLowerLimitHolds(t *testing.T) {
	s := engineSpec()
	s.Linux.Resources = &specs.LinuxResources{
		Memory: &specs.LinuxMemory{Limit: new(int64(6 << 30))},
		Pids:   &specs.LinuxPids{Limit: new(int64(50))},
		CPU:    &specs.LinuxCPU{Quota: new(int64(100_000)), Period: new(uint64(50_000))},
	}
	plan := harden(t, spec.DoorEngine, s, "pids=100 cpus=0.5 tmp-size=1m", testHost)
	wantEqual(t, "limits", plan.Limits, spec.Limits{Memory: 6 * spec.GiB, Pids: 50, CPUs: 0.5, TmpSize: spec.MiB})
	wantEqual(t, "quota", *plan.Spec.Linux.Resources.CPU.Quota, 25_000)
	wantEqual(t, "a larger tmpfs", mountAt(plan, "/big").Options, []string{"size=1m"})
	wantEqual(t, "a smaller tmpfs", slices.Contains(mountAt(plan, "/dev").Options, "size=64k"), true)

	pids := func(n int64) *specs.LinuxResources { return &specs.LinuxResources{Pids: &specs.LinuxPids{Limit: &n}} }
	_, err := plan.Update(pids(101), testHost)
	wantError(t, err, "above the policy's limit")
	for asked, want := range map[int64]int64{80: 80, -1: 100} {
		updated, err := plan.Update(pids(asked), testHost)
		wantEqual(t, "error", err, nil)
		wantEqual(t, "updated", updated.Limits.Pids, want)
	}
}

func TestUnenforceableLimits(t *testing.T) {
	none, noSwap := testHost, testHost
	none.Cgroup = spec.Cgroup{Advice: "the advice"}
	noSwap.Cgroup.Swap, noSwap.Cgroup.HasSwap = false, true
	for _, c := range []struct {
		flag string
		host spec.Host
	}{{"memory=1g", none}, {"cpus=1", none}, {"pids=99", none}, {"memory=1g", noSwap}} {
		_, err := spec.Harden(spec.DoorRun, "id", engineSpec(), given{flags: c.flag}.must(t), c.host)
		wantError(t, err, "the advice")
		for _, flags := range []string{"", c.flag + " allow-unenforced=true"} {
			wantEqual(t, "warned", strings.Contains(harden(t, spec.DoorRun, engineSpec(), flags, c.host).Warnings[0],
				"not enforced"), true)
		}
	}
}

func TestOnlyThePauseContainerHasNoTimeout(t *testing.T) {
	for claimed, timed := range map[string]bool{"id": false, "guess": true} {
		s := engineSpec()
		s.Annotations = map[string]string{
			"io.kubernetes.cri.container-type": "sandbox", "io.kubernetes.cri.sandbox-id": claimed,
		}
		wantEqual(t, claimed, harden(t, spec.DoorEngine, s, "timeout=5", testHost).Limits.Timeout != 0, timed)
		wantEqual(t, "a bundle", harden(t, spec.DoorRun, s, "timeout=5", testHost).Limits.Timeout != 0, true)
	}
}
