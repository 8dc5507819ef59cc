package container

import (
	"cmp"
	"errors"

	"github.com/opencontainers/cgroups/fscommon"
)

// errProcessLimit replaces the dump with which Go dies when it cannot make a thread.
var errProcessLimit = errors.New("the command did not start: the container is at its process limit\n" +
	"hint: starting one takes a few threads; end some processes, or give the container a higher --pids")

// forksRefused counts the processes and threads that the limit has refused so far.
func (c *Container) forksRefused() uint64 {
	dir := cmp.Or(c.state.CgroupPaths["pids"], c.state.CgroupPaths[""])
	if dir == "" {
		return 0
	}
	count, _ := fscommon.GetValueByKey(dir, "pids.events", "max") // without the controller there is no limit
	return count
}
