package container

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/proc/monitor"
)

// Limit ends an exec's process, and what it started, after a time. The function
// that it returns is for after Wait, and reports whether it came to that.
func (p *Process) Limit(timeout time.Duration) (timedOut func() bool) {
	done := make(chan struct{})
	timer := time.AfterFunc(timeout, func() {
		defer close(done)
		// libcontainer gives the process a session of its own.
		family := sessions{p.Pid: true}
		family.signal(unix.SIGTERM)
		for deadline := time.Now().Add(monitor.Grace); time.Now().Before(deadline) && family.signal(0); {
			time.Sleep(10 * time.Millisecond)
		}
		_ = retry("", func() (bool, error) { return !family.signal(unix.SIGKILL), nil }) // the rest end with the container
	})
	return func() bool {
		if timer.Stop() {
			return false
		}
		<-done
		return true
	}
}

// sessions is a set of sessions, which grows by those that their members start.
type sessions map[int]bool

// signal signals each live member, and reports whether there is one.
func (s sessions) signal(sig unix.Signal) (found bool) {
	type kin struct{ parent, session int }
	processes := map[int]kin{}
	entries, _ := os.ReadDir("/proc") // the runtime has not come this far without /proc
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat") // it may have just exited
		var state string
		var k kin
		var group int
		if _, err := fmt.Sscan(string(stat[strings.LastIndexByte(string(stat), ')')+1:]), &state, &k.parent, &group, &k.session); err == nil && state != "Z" {
			processes[pid] = k
		}
	}
	for known := 0; known != len(s); {
		known = len(s)
		for _, k := range processes {
			if parent, alive := processes[k.parent]; alive && s[parent.session] {
				s[k.session] = true
			}
		}
	}
	for pid, k := range processes {
		if s[k.session] {
			found = unix.Kill(pid, sig) == nil || found
		}
	}
	return found
}
