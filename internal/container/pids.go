package container

import (
	"cmp"
	"errors"
	"path/filepath"
	"time"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/fscommon"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
)

// ErrProcessLimit replaces the dump with which Go dies when it cannot make a thread.
var ErrProcessLimit = errors.New("the command did not start: the container is at its process limit\n" +
	"hint: starting one can take a few threads; end some processes, or give the container a higher --pids")

// These are flags of a process, from linux/sched.h.
const exiting, notExecuted = 0x4, 0x40

// DiedAs reports whether a child of ours is exiting, and still has the name of a program.
func DiedAs(pid int, program string) bool {
	p := host.ProcessOf(pid) // a child is there until we reap it
	return p.Name == program && p.Flags&exiting != 0
}

// DiesBeforeExec waits for an exec of libcontainer's to run its command, and reports whether it died
// instead. libcontainer tells us of success a moment earlier, when Go may yet want another thread.
func DiesBeforeExec(pid int) bool {
	for deadline := time.Now().Add(time.Second); time.Now().Before(deadline); time.Sleep(100 * time.Microsecond) {
		if flags := host.ProcessOf(pid).Flags; flags&(notExecuted|exiting) != notExecuted {
			return flags&notExecuted != 0
		}
	}
	return false // it may be frozen
}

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

// ParentOutOfMemory is OutOfMemory for the cgroup above. Only cgroup v2 counts a child's kills there.
func (g Cgroup) ParentOutOfMemory() uint64 {
	if !cgroups.IsCgroup2UnifiedMode() || g.Paths[""] == "" {
		return 0
	}
	return Cgroup{Paths: map[string]string{"": filepath.Dir(g.Paths[""])}}.OutOfMemory()
}
