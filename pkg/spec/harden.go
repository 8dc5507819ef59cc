package spec

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
)

// Plan is a container as it will run.
type Plan struct {
	Door    Door        `json:"door"`
	Policy  Policy      `json:"policy"`
	Spec    *specs.Spec `json:"spec"`
	Network Network     `json:"network"`
	Limits  Limits      `json:"limits"`
	// Warnings announce escape hatches and limits that are not enforced.
	Warnings []string `json:"warnings,omitempty"`
}

// Harden applies p to the spec of container id. What an engine does by default
// is tightened silently; what a user asked for and would break a promise is
// refused by name. The spec that is passed in is not changed.
func Harden(door Door, id string, in *specs.Spec, p Policy, h Host) (*Plan, error) {
	for _, check := range checks {
		if err := check(in, p, h); err != nil {
			return nil, err
		}
	}
	plan := &Plan{Door: door, Policy: p, Spec: clone(in)}
	for _, step := range []func(Host) error{
		plan.checkFakeroot,
		plan.dropPrivileges,
		plan.mapUser,
		plan.mountAgents,
		plan.planNetwork,
		plan.checkSecrets,
		plan.takeOwnSecrets,
		plan.checkPublished,
		plan.checkNoGate,
		plan.protectKernelFiles,
		plan.applyReadOnly,
		plan.applyLimits,
	} {
		if err := step(h); err != nil {
			return nil, err
		}
	}
	if door != DoorEngine || !IsPause(id, in, h) {
		plan.Limits.Timeout = p.Limits.Timeout
	}
	plan.warnOfEscapeHatches()
	return plan, nil
}

// clone copies the parts of a spec that hardening changes.
func clone(in *specs.Spec) *specs.Spec {
	s, linux := *in, *in.Linux
	linux.Namespaces = slices.Clone(linux.Namespaces)
	s.Linux = &linux
	s.Mounts = slices.Clone(in.Mounts)
	for i := range s.Mounts {
		s.Mounts[i].Options = slices.Clone(s.Mounts[i].Options)
	}
	return &s
}

func (plan *Plan) warn(format string, args ...any) {
	plan.Warnings = append(plan.Warnings, fmt.Sprintf(format, args...))
}

func (plan *Plan) dropPrivileges(h Host) (err error) {
	s := plan.Spec
	if plan.Policy.Net != NetFull { // which may mean the host's namespace
		keepLowPorts(s)
	}
	asked := s.Process.Capabilities
	if s.Process, err = HardenProcess(s.Process, plan.Policy); err != nil {
		return err
	}
	if dropped := plan.droppedCapabilities(asked); len(dropped) > 0 {
		plan.warn("added capabilities are dropped: %s\n"+
			"hint: for the file and uid capabilities, use aisb.fakeroot in a user namespace", strings.Join(dropped, ", "))
	}
	ours, err := ownSeccomp()
	if err != nil {
		return err
	}
	if plan.Door != DoorSandbox && hasHostsUsers(s, h) && !plan.Policy.KeepRoot { // a sandbox's PID 1 sees to it
		forbidSetUID(ours)
	}
	s.Linux.Seccomp, err = reduceSeccomp(ours, s.Linux.Seccomp)
	return err
}

const lowPortsKey = "net.ipv4.ip_unprivileged_port_start"

// keepLowPorts lets a server that is about to lose CAP_NET_BIND_SERVICE go on
// listening on port 80, in the way that Docker does for every container.
func keepLowPorts(s *specs.Spec) {
	net, own := Namespace(s, specs.NetworkNamespace)
	_, mapped := Namespace(s, specs.UserNamespace)
	// A user namespace has no say over a network namespace that is older than it.
	if !own || net.Path != "" && mapped || s.Linux.Sysctl[lowPortsKey] != "" ||
		!slices.Contains(valueOrZero(s.Process.Capabilities).Effective, "CAP_NET_BIND_SERVICE") {
		return
	}
	sysctl := map[string]string{lowPortsKey: "0"}
	maps.Copy(sysctl, s.Linux.Sysctl)
	s.Linux.Sysctl = sysctl
}

// mapUser lets an ordinary user run a bundle that was written for root.
func (plan *Plan) mapUser(h Host) error {
	s := plan.Spec
	if _, ok := Namespace(s, specs.UserNamespace); ok || h.User.UID == 0 {
		return nil
	}
	if user := s.Process.User; user.UID != 0 || user.GID != 0 {
		return fmt.Errorf("the bundle runs as %d:%d, but an ordinary user can only be mapped to 0:0\n"+
			"hint: set process.user to 0:0, or give the bundle a user namespace with mappings of its own",
			user.UID, user.GID)
	}
	mapRoot(s, h.User)
	return nil
}

// Even without capabilities, uid 0 owns these files and could write them.
var (
	readonlyPaths = []string{"/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"}
	maskedPaths   = []string{
		"/proc/acpi", "/proc/asound", "/proc/kcore", "/proc/keys", "/proc/latency_stats", "/proc/sched_debug",
		"/proc/scsi", "/proc/timer_list", "/proc/timer_stats", "/sys/devices/virtual/powercap", "/sys/firmware",
	}
)

func (plan *Plan) protectKernelFiles(Host) error {
	s := plan.Spec
	s.Linux.ReadonlyPaths = unique(slices.Concat(s.Linux.ReadonlyPaths, readonlyPaths))
	s.Linux.MaskedPaths = unique(slices.Concat(s.Linux.MaskedPaths, maskedPaths))
	for i, m := range s.Mounts {
		switch {
		case IsBind(m) && showsKernelSettings(m.Source):
			if IsWritable(m) {
				return fmt.Errorf("a writable mount of the host's %s is refused: "+
					"the container could lift its own limits\nhint: mount it read-only", m.Source)
			}
			s.Mounts[i].Options = append(m.Options, "rro") // "ro" leaves what is mounted below writable
		case IsBind(m):
		case m.Type == "proc" && !isAt(m, "/proc"):
			return fmt.Errorf("proc is mounted at %s, where its kernel settings would be writable\n"+
				"hint: mount it at /proc alone", m.Destination)
		case m.Type == "sysfs", m.Type == "cgroup", m.Type == "cgroup2":
			// A writable cgroup would let the container lift its own limits.
			options := slices.DeleteFunc(m.Options, func(o string) bool { return o == "rw" || o == "rrw" || o == "ro" })
			s.Mounts[i].Options = append(options, "ro")
		}
	}
	return nil
}

func showsKernelSettings(source string) bool {
	source = path.Clean(source) + "/"
	return source == "/proc/" || strings.HasPrefix(source, "/proc/sys/") || strings.HasPrefix(source, "/sys/")
}

// warnOfEscapeHatches warns of each escape hatch that is open.
func (plan *Plan) warnOfEscapeHatches() {
	p := plan.Policy
	if p.Net == NetFull {
		plan.warn("net is full: there is no fence, and nothing is logged")
	}
	if slices.Contains(p.Allow, rule.Internet()) {
		plan.warn("@internet: any public host can be reached, and be sent what the sandbox can read")
	}
	switch process := plan.Spec.Process; {
	case !p.KeepRoot:
	case process.User.UID == 0 && len(process.Capabilities.Bounding) == 0:
		plan.warn("insecure-keep-root keeps no capability, as the spec grants none\n"+
			"hint: list those that are needed in process.capabilities.bounding: %s",
			strings.Join(rootCapabilities, ", "))
	default:
		plan.warn("insecure-keep-root: the command keeps uid 0 and its file and uid capabilities")
	}
	if p.AllowUnenforced {
		plan.warn("allow-unenforced: a resource limit that cannot be enforced does not stop the start")
	}
	for _, d := range p.Devices {
		plan.warn("device: the host's %s is at %s, and its driver is open to the sandbox", d.Source, d.Destination)
	}
	for _, m := range p.Mounts {
		plan.warn("mount: the host's %s is %s at %s", m.Source, Access(m.Writable), m.Destination)
	}
}

// Access returns "writable" or "read-only".
func Access(writable bool) string {
	if writable {
		return "writable"
	}
	return "read-only"
}
