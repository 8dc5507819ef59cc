package container

import (
	"cmp"
	"errors"

	"github.com/opencontainers/cgroups/fscommon"
)

// ErrProcessLimit replaces the dump with which Go dies when it cannot make a thread.
var ErrProcessLimit = errors.New("the command did not start: the container is at its process limit\n" +
	"hint: starting one can take a few threads; end some processes, or give the container a higher --pids")

// ForksRefused counts the processes and threads that the limit has refused so far.
func (g Cgroup) ForksRefused() uint64 {
	dir := cmp.Or(g.Paths["pids"], g.Paths[""])
	if dir == "" {
		return 0
	}
	count, _ := fscommon.GetValueByKey(dir, "pids.events", "max") // without the controller there is no limit
	return count
}

// OutOfMemory counts the processes that the memory limit has killed so far.
func (g Cgroup) OutOfMemory() uint64 {
	dir, file := g.Paths["memory"], "memory.oom_control"
	if dir == "" {
		dir, file = g.Paths[""], "memory.events"
	}
	if dir == "" {
		return 0
	}
	count, _ := fscommon.GetValueByKey(dir, file, "oom_kill") // without the controller there is no limit
	return count
}
