package monitor

import (
	"path/filepath"
	"sync"

	"github.com/opencontainers/cgroups"
)

// oomKills counts the processes that a cgroup's memory limit has killed. The last kill empties the
// cgroup, which systemd then removes at once. So we also read its parent, which keeps the sum.
type oomKills struct {
	own, parent *counter

	mu sync.Mutex
	// others is the part of the parent's count that is not the container's.
	others uint64
}

func openOOMKills(paths map[string]string, others uint64) *oomKills {
	if !cgroups.IsCgroup2UnifiedMode() {
		return &oomKills{own: openCounter(paths["memory"], "memory.oom_control", "oom_kill "), parent: &counter{}}
	}
	k := &oomKills{own: &counter{}, parent: &counter{}, others: others}
	if dir := paths[""]; dir != "" {
		k.own = openCounter(dir, "memory.events", "oom_kill ")
		k.parent = openCounter(filepath.Dir(dir), "memory.events", "oom_kill ")
	}
	return k
}

func (k *oomKills) read() (count uint64, live bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	sum, _ := k.parent.read()
	count, live = k.own.read()
	if live {
		k.others = sum - min(count, sum)
		return count, true
	}
	return max(count, sum-min(k.others, sum)), false
}
