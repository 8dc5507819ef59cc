package spec

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// checks refuse a spec before anything is changed. Later ones rely on the
// sections that the first requires.
var checks = []func(*specs.Spec, Policy, Host) error{
	checkShape,
	checkHooks,
	checkSeccomp,
	checkPrivileged,
	checkNamespaces,
	checkNetDevices,
	checkEngineSockets,
	checkUnitProperties,
}

func checkShape(s *specs.Spec, _ Policy, _ Host) error {
	const hint = "\nhint: aisb-runtime spec writes a config.json to start from"
	var minor, patch uint
	_, versionErr := fmt.Sscanf(s.Version, "1.%d.%d", &minor, &patch)
	_, unnamed := s.Annotations[""]
	switch {
	case unnamed:
		return errors.New("config.json has an annotation with an empty key\nhint: name it, or remove it")
	case versionErr != nil:
		return fmt.Errorf("config.json has ociVersion %q, and this runtime reads 1.x.y"+hint, s.Version)
	case s.Root == nil || s.Root.Path == "":
		return errors.New("config.json has no root.path" + hint)
	case s.Process == nil:
		return errors.New("config.json has no process" + hint)
	case s.Linux == nil:
		return errors.New("config.json has no linux section" + hint)
	}
	return nil
}

// checkHooks holds hooks to the spec. A relative path would be looked up in the
// directory of whoever happens to call delete.
func checkHooks(s *specs.Spec, _ Policy, _ Host) error {
	h := valueOrZero(s.Hooks)
	//nolint:staticcheck // engines still use prestart
	all := slices.Concat(h.Prestart, h.CreateRuntime, h.CreateContainer, h.StartContainer, h.Poststart, h.Poststop)
	for _, hook := range all {
		switch {
		case !path.IsAbs(hook.Path):
			return fmt.Errorf("the hook %q is not an absolute path\nhint: give its whole path", hook.Path)
		case hook.Timeout != nil && *hook.Timeout <= 0:
			return fmt.Errorf("the hook %s has a timeout of %d\n"+
				"hint: give a positive number of seconds, or none", hook.Path, *hook.Timeout)
		}
	}
	return nil
}

// checkPrivileged recognises --privileged, which a spec does not name, by its
// effect: every device, or the capabilities that nobody adds together by hand.
func checkPrivileged(s *specs.Spec, _ Policy, _ Host) error {
	privileged := false
	if caps := s.Process.Capabilities; caps != nil {
		privileged = !lacks(caps.Bounding, []string{"CAP_SYS_ADMIN", "CAP_SYS_MODULE", "CAP_SYS_RAWIO", "CAP_SYS_BOOT"})
	}
	if r := s.Linux.Resources; r != nil {
		privileged = privileged || slices.ContainsFunc(r.Devices, func(d specs.LinuxDeviceCgroup) bool {
			return d.Allow && (d.Major == nil || *d.Major < 0) && strings.ContainsAny(d.Access, "rw")
		})
	}
	if privileged {
		return errors.New("a privileged container (--privileged, all capabilities or all devices) is refused: " +
			"it could take its own fence down\nhint: run it without --privileged")
	}
	return nil
}

func checkNamespaces(s *specs.Spec, p Policy, h Host) error {
	for _, kind := range []specs.LinuxNamespaceType{
		// A pod's hostNetwork shares the UTS namespace too, so the network is named first.
		specs.MountNamespace, specs.NetworkNamespace, specs.PIDNamespace, specs.IPCNamespace, specs.UTSNamespace,
	} {
		if _, own := Namespace(s, kind); own && !slices.Contains(h.Joined, kind) {
			continue
		}
		if kind == specs.NetworkNamespace && p.Net == NetFull {
			continue
		}
		hint := fmt.Sprintf(`list {"type": %q} under linux.namespaces, with no path of the host's`, kind)
		if kind != specs.MountNamespace {
			hint = fmt.Sprintf("drop --%s=host; in a bundle, %s", kind, hint)
		}
		return fmt.Errorf("sharing the host's %s namespace is refused\nhint: %s", kind, hint)
	}
	return nil
}

func checkNetDevices(s *specs.Spec, p Policy, _ Host) error {
	if len(s.Linux.NetDevices) > 0 && p.Net != NetFull {
		return errors.New("linux.netDevices is refused: a device of the host would lead around the gate\n" +
			"hint: remove it, and allow the hosts that are needed")
	}
	return nil
}

func checkEngineSockets(_ *specs.Spec, _ Policy, h Host) error {
	if len(h.EngineSockets) > 0 {
		return fmt.Errorf("mounting the engine's socket %s is refused: whoever can reach it controls the host\n"+
			"hint: remove the mount that shows it", h.EngineSockets[0])
	}
	return nil
}

// checkUnitProperties refuses the annotations that libcontainer would hand to
// systemd, where a tenant could lift a limit or admit a device with them.
// Engines set a few that only concern when the unit starts and how it stops.
func checkUnitProperties(s *specs.Spec, _ Policy, _ Host) error {
	harmless := []string{
		"After", "CollectMode", "DefaultDependencies", "KillSignal", "TimeoutStopSec", "TimeoutStopUSec",
	}
	for _, annotation := range slices.Sorted(maps.Keys(s.Annotations)) {
		property, ok := strings.CutPrefix(annotation, "org.systemd.property.")
		if ok && !slices.Contains(harmless, property) {
			return fmt.Errorf("annotation %q is refused: it could change the container's limits\n"+
				"hint: use the aisb.memory, aisb.cpus and aisb.pids annotations", annotation)
		}
	}
	return nil
}
