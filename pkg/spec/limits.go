package spec

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
)

const cpuPeriod = 100_000 // microseconds, the kernel's default

func (plan *Plan) applyLimits(h Host) (err error) {
	linux := plan.Spec.Linux
	if linux.Resources, err = plan.limitedResources(linux.Resources, h); err != nil {
		return err
	}
	linux.Resources.Devices = slices.Concat([]specs.LinuxDeviceCgroup{{Allow: false, Access: "rwm"}},
		linux.Resources.Devices)
	plan.Limits.Disk, plan.Limits.DiskInMemory = plan.Policy.Limits.Disk, plan.Policy.DiskInMemory(h)
	plan.sizeTmpfs(h)
	return nil
}

// Update returns the plan with its resources replaced by r. Unlike at the
// start, where the lower of two limits wins, asking for more than the policy
// grants is refused: the caller would take the update as done.
func (plan Plan) Update(r *specs.LinuxResources, h Host) (*Plan, error) {
	asked, most := limitsOf(r), plan.Policy.Limits
	if err := cmp.Or(
		checkWithin("memory", asked.Memory, most.Memory),
		checkWithin("cpus", asked.CPUs, most.CPUs),
		checkWithin("pids", asked.Pids, most.Pids),
	); err != nil {
		return nil, err
	}
	plan.Spec, plan.Warnings = clone(plan.Spec), nil
	hadQuota := plan.Limits.CPUs != 0
	r, err := plan.limitedResources(r, h)
	if err != nil {
		return nil, err
	}
	if hadQuota && r.CPU.Quota == nil {
		r.CPU.Quota = new(int64(-1)) // an absent one would leave the old in place
	}
	plan.Spec.Linux.Resources = r
	return &plan, nil
}

func checkWithin[T ~int64 | ~float64](key string, asked, most T) error {
	if most != 0 && asked > most {
		return fmt.Errorf("%s %v is above the policy's limit of %v\n"+
			"hint: start a new container under a policy that grants more", key, asked, most)
	}
	return nil
}

// limitsOf reads the limits that r states. "Unlimited" states none.
func limitsOf(r *specs.LinuxResources) (l Limits) {
	if r.Memory != nil && r.Memory.Limit != nil {
		l.Memory = Size(max(*r.Memory.Limit, 0))
	}
	if r.CPU != nil && r.CPU.Quota != nil {
		l.CPUs = float64(max(*r.CPU.Quota, 0)) / float64(periodOf(r.CPU))
	}
	if r.Pids != nil && r.Pids.Limit != nil {
		l.Pids = max(*r.Pids.Limit, 0)
	}
	return l
}

func periodOf(cpu *specs.LinuxCPU) uint64 {
	return cmp.Or(valueOrZero(cpu.Period), cpuPeriod)
}

// valueOrZero returns what p points to, or the zero value.
func valueOrZero[T any](p *T) (v T) {
	if p != nil {
		v = *p
	}
	return v
}

// least returns the lower of two limits, where zero is no limit.
func least[T ~int64 | ~float64](a, b T) T {
	return cmp.Or(min(a, b), a, b)
}

// limitedResources returns a copy of in with the limits that will hold, and records them.
func (plan *Plan) limitedResources(in *specs.LinuxResources, h Host) (*specs.LinuxResources, error) {
	r := valueOrZero(in)
	stated, asked, defaults := limitsOf(&r), plan.Policy.Limits, plan.Policy.defaults(h)
	var err error
	if r.Unified, err = limitUnified(r.Unified); err != nil {
		return nil, err
	}
	l := &plan.Limits
	l.Memory = least(stated.Memory, asked.Memory)
	l.CPUs = least(stated.CPUs, asked.CPUs)
	l.Pids = least(stated.Pids, asked.Pids)
	if err := plan.checkControllers(h); err != nil {
		return nil, err
	}

	memory, cpu := valueOrZero(r.Memory), valueOrZero(r.CPU)
	memory.Limit, memory.Swap, cpu.Quota, r.Pids = nil, nil, nil, nil
	r.Memory, r.CPU = &memory, &cpu
	l.Memory = cmp.Or(l.Memory, defaults.Memory)
	l.CPUs = cmp.Or(l.CPUs, defaults.CPUs)
	l.Pids = cmp.Or(l.Pids, defaults.Pids)
	if h.Cgroup.Memory {
		memory.Limit = new(int64(l.Memory))
		if h.Cgroup.Swap {
			memory.Swap = memory.Limit // the spec's "swap" is memory plus swap
		}
	} else {
		l.Memory = 0
	}
	if !h.Cgroup.CPU {
		l.CPUs, cpu.Period = 0, nil
	} else if l.CPUs != 0 {
		cpu.Period = new(periodOf(&cpu))
		cpu.Quota = new(int64(math.Round(l.CPUs * float64(*cpu.Period))))
	}
	if h.Cgroup.Pids {
		r.Pids = &specs.LinuxPids{Limit: new(l.Pids)}
	} else {
		l.Pids = 0
	}
	return &r, nil
}

// checkControllers refuses a limit that was asked for and cannot be enforced, and warns of a default that cannot.
func (plan *Plan) checkControllers(h Host) error {
	var refused, lost []string
	need := func(key string, usable, wanted bool) {
		if !usable {
			lost = append(lost, key)
		}
		if !usable && wanted {
			refused = append(refused, key)
		}
	}
	l := plan.Limits
	need("memory", h.Cgroup.Memory, l.Memory != 0)
	need("swap", !h.Cgroup.Memory || h.Cgroup.Swap || !h.Cgroup.HasSwap, l.Memory != 0)
	need("cpus", h.Cgroup.CPU || l.CPUs+plan.Policy.defaults(h).CPUs == 0, l.CPUs != 0) // all CPUs need no controller
	need("pids", h.Cgroup.Pids, l.Pids != 0)
	if len(refused) > 0 && !plan.Policy.AllowUnenforced {
		return fmt.Errorf("this host cannot enforce the limit on %s\n"+
			"hint: %s\nhint: or run without the limit: --allow-unenforced",
			listNames(refused), h.Cgroup.Advice)
	}
	if len(lost) > 0 {
		plan.warn("the limit on %s is not enforced: %s", listNames(lost), h.Cgroup.Advice)
	}
	return nil
}

// limitUnified keeps raw cgroup v2 settings, which are written last, from
// undoing the limits.
func limitUnified(in map[string]string) (map[string]string, error) {
	for _, file := range []string{"memory.max", "cpu.max", "pids.max"} {
		if _, ok := in[file]; ok {
			return nil, fmt.Errorf("setting %s through linux.resources.unified is refused\n"+
				"hint: use the ordinary memory, cpu and pids limits", file)
		}
	}
	out := maps.Clone(in)
	delete(out, "memory.swap.max")
	return out, nil
}

// sizeTmpfs gives a size to each tmpfs without one, and lowers the others to
// a size that the policy asks for.
func (plan *Plan) sizeTmpfs(h Host) {
	asked := plan.Policy.Limits.TmpSize
	plan.Limits.TmpSize = plan.Policy.tmpSizeWithin(plan.Limits.Memory, h)
	for i, m := range plan.Spec.Mounts {
		if m.Type != "tmpfs" || IsBind(m) || plan.Limits.DiskInMemory && m.Destination == TempWorkspace {
			continue
		}
		var stated Size
		options := slices.DeleteFunc(m.Options, func(option string) bool {
			text, isSize := strings.CutPrefix(option, "size=")
			if percent, relative := strings.CutSuffix(text, "%"); isSize && relative {
				n, _ := strconv.Atoi(percent)
				stated = h.Memory / 100 * Size(max(n, 0))
			} else if isSize {
				stated, _ = ParseSize(text) // 0 is the kernel's "unlimited"
			}
			return isSize || strings.HasPrefix(option, "nr_blocks=")
		})
		plan.Spec.Mounts[i].Options = append(options,
			"size="+cmp.Or(least(stated, asked), plan.Limits.TmpSize).String())
	}
}

// listNames writes "a, b and c".
func listNames(names []string) string {
	return strings.Replace(strings.Join(names, " and "), " and ", ", ", max(len(names)-2, 0))
}
