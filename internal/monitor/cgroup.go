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
)

// counter is one number in a cgroup file, remembered after the file is gone.
type counter struct {
	file *os.File
	key  string

	mu    sync.Mutex
	value uint64
}

type counters struct{ memory, pids *counter }

func watchCounters(paths map[string]string) counters {
	if !cgroups.IsCgroup2UnifiedMode() {
		return counters{
			openCounter(paths["memory"], "memory.oom_control", "oom_kill"),
			openCounter(paths["pids"], "pids.events", "max"),
		}
	}
	c := counters{openCounter(paths[""], "memory.events", "oom_kill"), openCounter(paths[""], "pids.events", "max")}
	// systemd removes a cgroup as soon as it is empty, so a last look can be too late.
	go c.memory.follow()
	go c.pids.follow()
	return c
}

func (c counters) read() (outOfMemory, forksRefused uint64) {
	outOfMemory, _ = c.memory.read()
	forksRefused, _ = c.pids.read()
	return outOfMemory, forksRefused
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
		if text, ok := strings.CutPrefix(line, c.key+" "); ok {
			c.value, _ = strconv.ParseUint(strings.TrimSpace(text), 10, 64)
		}
	}
	return c.value, n > 0
}

func (c *counter) follow() {
	for _, live := c.read(); live; _, live = c.read() {
		_, err := unix.Poll([]unix.PollFd{{Fd: int32(c.file.Fd()), Events: unix.POLLPRI}}, -1)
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
