package container

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/opencontainers/cgroups/fscommon"
)

// ErrProcessLimit replaces the dump with which Go dies when it cannot make a thread.
var ErrProcessLimit = errors.New("the command did not start: the container is at its process limit\n" +
	"hint: starting one can take a few threads; end some processes, or give the container a higher --pids")

// These are flags of a process, from linux/sched.h.
const exiting, notExecuted = 0x4, 0x40

// status returns the name and the flags of a child of ours, which is there until we reap it.
func status(pid int) (name string, flags uint64) {
	const flagsField = 6
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	text := string(stat)
	end := strings.LastIndexByte(text, ')')
	if fields := strings.Fields(text[end+1:]); end >= 0 && len(fields) > flagsField {
		name = text[strings.IndexByte(text, '(')+1 : end]
		flags, _ = strconv.ParseUint(fields[flagsField], 10, 64)
	}
	return name, flags
}

// DiedAs reports whether a child of ours is exiting, and still has the name of a program.
func DiedAs(pid int, program string) bool {
	name, flags := status(pid)
	return name == program && flags&exiting != 0
}

// DiesBeforeExec waits for an exec of libcontainer's to run its command, and reports whether it died
// instead. libcontainer tells us of success a moment earlier, when Go may yet want another thread.
func DiesBeforeExec(pid int) bool {
	for deadline := time.Now().Add(time.Second); time.Now().Before(deadline); time.Sleep(100 * time.Microsecond) {
		if _, flags := status(pid); flags&(notExecuted|exiting) != notExecuted {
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
