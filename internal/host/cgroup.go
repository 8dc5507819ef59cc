package host

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/manager"
	"github.com/opencontainers/cgroups/systemd"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

const cgroupRoot = "/sys/fs/cgroup"

// HasSystemd reports whether a systemd will make a cgroup for the caller. Where
// one runs, a cgroup made behind its back can lose its controllers on a reload.
func HasSystemd() bool {
	if !systemd.IsRunningSystemd() || !cgroups.IsCgroup2UnifiedMode() {
		return false
	}
	if Privileged() {
		return true
	}
	_, err := systemd.DetectUserDbusSessionBusAddress()
	return err == nil
}

// ProbeCgroup fills in which limits a cgroup made from config could enforce,
// and returns the paths that it would have, unless they are known. It makes nothing.
func ProbeCgroup(
	config *cgroups.Cgroup, known map[string]string, facts *spec.Cgroup,
) (paths map[string]string, err error) {
	m, err := manager.NewWithPaths(config, known)
	if err != nil {
		return nil, err
	}
	paths = m.GetPaths()
	if cgroups.IsCgroup2UnifiedMode() {
		probeUnified(paths[""], config, facts)
	} else {
		probeLegacy(paths, facts)
	}
	switch {
	case facts.Memory && facts.CPU && facts.Pids:
		facts.Advice = "the kernel does not account for swap; boot with swapaccount=1, or turn swap off"
	case !config.Rootless:
		facts.Advice = "a cgroup controller is missing or read-only; enable memory, cpu and pids in " + cgroupRoot
	case !cgroups.IsCgroup2UnifiedMode():
		facts.Advice = "an ordinary user needs cgroup v2 and systemd; boot with systemd.unified_cgroup_hierarchy=1, " +
			"or run as root"
	case !config.Systemd:
		facts.Advice = "an ordinary user needs systemd's user manager; install dbus-user-session and log in again"
	default:
		facts.Advice = "systemd has not delegated the controller; set Delegate=cpu memory pids with: " +
			"sudo systemctl edit user@.service"
	}
	return paths, nil
}

func probeUnified(path string, config *cgroups.Cgroup, facts *spec.Cgroup) {
	// Whoever may write an ancestor can hand its controllers down, so the
	// highest such ancestor decides.
	var controllers []string
	for dir := path; files.Within(dir, cgroupRoot); dir = filepath.Dir(dir) {
		if !files.Exists(dir) {
			continue
		}
		facts.Swap = facts.Swap || files.Exists(dir+"/memory.swap.max")
		if unix.Access(dir+"/cgroup.subtree_control", unix.W_OK) != nil {
			break
		}
		data, _ := os.ReadFile(dir + "/cgroup.controllers") // unreadable is none
		controllers = strings.Fields(string(data))
	}
	facts.Memory = slices.Contains(controllers, "memory")
	facts.CPU = slices.Contains(controllers, "cpu")
	facts.Pids = slices.Contains(controllers, "pids")
	if !facts.Swap && !config.Rootless {
		// The root cgroup has no such file to look for. Where there is swap
		// and we are wrong, setting the limit fails the start.
		facts.Swap = true
	}
	facts.Swap = facts.Swap && facts.Memory
}

func probeLegacy(paths map[string]string, facts *spec.Cgroup) {
	usable := func(controller, file string) bool {
		dir := paths[controller]
		for dir != "" && !files.Exists(dir) {
			dir = filepath.Dir(dir)
		}
		return dir != "" && unix.Access(dir, unix.W_OK) == nil && files.Exists(filepath.Join(dir, file))
	}
	facts.Memory = usable("memory", "memory.limit_in_bytes")
	facts.Swap = usable("memory", "memory.memsw.limit_in_bytes")
	facts.CPU = usable("cpu", "cpu.cfs_quota_us")
	facts.Pids = usable("pids", "cgroup.procs")
}
