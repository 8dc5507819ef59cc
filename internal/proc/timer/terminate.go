package timer

import (
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
)

const (
	// grace is how long processes have between SIGTERM and SIGKILL.
	grace = 2 * time.Second
	// killTimeout bounds the wait for SIGKILL, which the freezer of a paused container holds back.
	killTimeout = 10 * time.Second
)

// terminate ends a command and what it started. It is the leader of a session.
func terminate(pid int, m mark) {
	family := sessions{pid: true}
	family.signal(m, unix.SIGTERM)
	family.signalUntilGone(m, 0, grace)
	family.signalUntilGone(m, unix.SIGKILL, killTimeout)
}

// sessions is a set of sessions, which grows by those that their members start.
type sessions map[int]bool

func (s sessions) signalUntilGone(m mark, sig unix.Signal, limit time.Duration) {
	deadline := time.Now().Add(limit)
	for s.signal(m, sig) && time.Now().Before(deadline) {
		time.Sleep(10 * time.Millisecond)
	}
}

// signal signals each live member, and reports whether there is one. A process with the mark is a member.
func (s sessions) signal(m mark, sig unix.Signal) (found bool) {
	processes := liveProcesses()
	for pid, p := range processes {
		if !s[p.session] && m.isOn(pid) {
			s[p.session] = true
		}
	}
	for _, pid := range s.members(processes) {
		if unix.Kill(pid, sig) == nil {
			found = true
		}
	}
	return found
}

// members adds the sessions that members have started, and returns the pids in them all.
func (s sessions) members(processes map[int]process) (pids []int) {
	for known := 0; known != len(s); {
		known = len(s)
		for _, p := range processes {
			if parent, alive := processes[p.parent]; alive && s[parent.session] {
				s[p.session] = true
			}
		}
	}
	for pid, p := range processes {
		if s[p.session] {
			pids = append(pids, pid)
		}
	}
	return pids
}

type process struct{ parent, session int }

// liveProcesses returns the host's processes, by pid.
func liveProcesses() map[int]process {
	processes := map[int]process{}
	entries, _ := os.ReadDir("/proc") // the runtime has not come this far without /proc
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if p := host.ProcessOf(pid); p.State != "" && p.State != "Z" {
			processes[pid] = process{p.Parent, p.Session}
		}
	}
	return processes
}
