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
	oom, forks, peak, cpu *counter
	cpuUnit               time.Duration
}

// watchCounters follows the limits that a container meets, and with usage what it uses.
func watchCounters(paths map[string]string, usage bool) counters {
	c := counters{peak: &counter{}, cpu: &counter{}}
	if !cgroups.IsCgroup2UnifiedMode() {
		c.oom = openCounter(paths["memory"], "memory.oom_control", "oom_kill ")
		c.forks = openCounter(paths["pids"], "pids.events", "max ")
		if usage {
			c.peak = openCounter(paths["memory"], "memory.max_usage_in_bytes", "")
			c.cpu, c.cpuUnit = openCounter(paths["cpuacct"], "cpuacct.usage", ""), time.Nanosecond
		}
		return c
	}
	c.oom = openCounter(paths[""], "memory.events", "oom_kill ")
	c.forks = openCounter(paths[""], "pids.events", "max ")
	// systemd removes a cgroup as soon as it is empty, so a last look can be too late.
	go c.oom.follow(-1)
	go c.forks.follow(-1)
	if usage {
		const every = 100 // milliseconds; these files signal no change
		c.peak = openCounter(paths[""], "memory.peak", "")
		c.cpu, c.cpuUnit = openCounter(paths[""], "cpu.stat", "usage_usec "), time.Microsecond
		go c.peak.follow(every)
		go c.cpu.follow(every)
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

func (c *counter) follow(milliseconds int) {
	for _, live := c.read(); live; _, live = c.read() {
		_, err := unix.Poll([]unix.PollFd{{Fd: int32(c.file.Fd()), Events: unix.POLLPRI}}, milliseconds)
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
