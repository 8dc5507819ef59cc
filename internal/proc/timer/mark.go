package timer

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// mark tells a command's descendants from other processes, even a daemon that has left its session
// and its parent. It is their limit on file locks, which Linux passes on and has long ceased to enforce.
// Zero marks nothing.
type mark uint64

// addMark marks a command, unless that limit is in use.
func addMark(p *specs.Process) mark {
	const name = "RLIMIT_LOCKS"
	var own unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_LOCKS, &own) != nil || own.Max != unix.RLIM_INFINITY ||
		slices.ContainsFunc(p.Rlimits, func(l specs.POSIXRlimit) bool { return l.Type == name }) {
		return 0
	}
	m := 1<<52 | rand.Uint64N(1<<52)
	p.Rlimits = append(slices.Clip(p.Rlimits), specs.POSIXRlimit{Type: name, Soft: m, Hard: own.Max})
	return mark(m)
}

func (m mark) isOn(pid int) bool {
	if m == 0 {
		return false
	}
	limits, _ := os.ReadFile(fmt.Sprintf("/proc/%d/limits", pid)) // it may have just exited
	return bytes.Contains(limits, fmt.Appendf(nil, " %d ", m))
}
