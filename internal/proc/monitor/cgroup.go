package monitor

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/opencontainers/cgroups"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/store"
)

// counter is one number in a cgroup file, remembered after the file is gone.
type counter struct {
	file *os.File
	key  string // what precedes the number on its line

	mu    sync.Mutex
	value uint64
}

type counters struct {
	oom              *oomKills
	forks, peak, cpu *counter
	cpuUnit          time.Duration
}

// watchCounters follows the limits that a container meets, and with Usage what it uses.
func watchCounters(job Job) counters {
	paths, usage := job.Cgroups, job.Usage
	c := counters{oom: openOOMKills(paths, job.ParentKills), peak: &counter{}, cpu: &counter{}}
	if !cgroups.IsCgroup2UnifiedMode() {
		c.forks = openCounter(paths["pids"], "pids.events", "max ")
		if usage {
			c.peak = openCounter(paths["memory"], "memory.max_usage_in_bytes", "")
			c.cpu, c.cpuUnit = openCounter(paths["cpuacct"], "cpuacct.usage", ""), time.Nanosecond
		}
		return c
	}
	c.forks = openCounter(paths[""], "pids.events", "max ")
	// systemd removes a cgroup as soon as it is empty, so a last look can be too late.
	go follow(cmp.Or(c.oom.parent.file, c.oom.own.file), -1, c.oom.read)
	go follow(c.forks.file, -1, c.forks.read)
	if usage {
		const every = 100 // milliseconds; these files signal no change
		c.peak = openCounter(paths[""], "memory.peak", "")
		c.cpu, c.cpuUnit = openCounter(paths[""], "cpu.stat", "usage_usec "), time.Microsecond
		go follow(c.peak.file, every, c.peak.read)
		go follow(c.cpu.file, every, c.cpu.read)
	}
	return c
}

func (c counters) read(o *store.Outcome) {
	o.OutOfMemory, _ = c.oom.read()
	o.ForksRefused, _ = c.forks.read()
	o.PeakMemory, _ = c.peak.read()
	cpu, _ := c.cpu.read()
	o.CPU = time.Duration(cpu) * c.cpuUnit
}

// openCounter returns a counter that stays zero where there is no such cgroup.
func openCounter(dir, name, key string) *counter {
	c := &counter{key: key}
	if dir != "" {
		c.file, _ = os.Open(filepath.Join(dir, name))
	}
	return c
}

func (c *counter) read() (value uint64, live bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var buf [512]byte
	n, _ := c.file.ReadAt(buf[:], 0)
	for line := range strings.Lines(string(buf[:n])) {
		if text, ok := strings.CutPrefix(line, c.key); ok {
			c.value, _ = strconv.ParseUint(strings.TrimSpace(text), 10, 64)
		}
	}
	return c.value, n > 0
}

// follow reads a counter when f changes or the time is up, until its cgroup is gone.
func follow(f *os.File, milliseconds int, read func() (value uint64, live bool)) {
	for _, live := read(); live; _, live = read() {
		_, err := unix.Poll([]unix.PollFd{{Fd: int32(f.Fd()), Events: unix.POLLPRI}}, milliseconds)
		if err != nil && !errors.Is(err, unix.EINTR) {
			return
		}
	}
}

// thaw lets a paused container die: cgroup v1's freezer holds back even SIGKILL.
func thaw(paths map[string]string) {
	if dir := paths["freezer"]; dir != "" {
		_ = cgroups.WriteFile(dir, "freezer.state", string(cgroups.Thawed)) // it may be gone already
	}
}

// killAll ends what the first process left behind, as it can in a PID namespace
// that it only joined.
func killAll(paths map[string]string) {
	dir := cmp.Or(paths["pids"], paths[""])
	if dir == "" {
		return
	}
	for range 100 { // they may be forking
		pids, _ := cgroups.GetAllPids(dir) // no cgroup has none
		if len(pids) == 0 {
			return
		}
		for _, pid := range pids {
			_ = unix.Kill(pid, unix.SIGKILL) // it may have just exited
		}
		time.Sleep(10 * time.Millisecond)
	}
}
