// Package cgrouplock hides the wait for the kernel's lock on moves between cgroups.
//
// The first move after a pause waits some 12 ms for an RCU grace period, and moves soon after it do
// not. A start has less other work than that, so the sooner the wait begins, the sooner it ends. This
// package imports next to nothing, since Go then initialises it 2 ms before it calls main.
package cgrouplock

import (
	"bytes"
	"os"
	"strconv"
	"sync"
)

func init() {
	// An ordinary user's process may yet start over, and its exec would wait for the move.
	if startsContainer(os.Args) && os.Geteuid() == 0 {
		Warm()
	}
}

// startsContainer guesses from a command line that is not parsed yet. A wrong guess costs only time.
func startsContainer(args []string) bool {
	for i := 1; i < len(args); i++ {
		switch arg := args[i]; {
		case arg == "run", arg == "create", arg == "sandbox":
			return true
		case !isFlag(arg) && !isFlag(args[i-1]):
			return false
		}
	}
	return false
}

func isFlag(arg string) bool { return arg != "" && arg[0] == '-' }

var once sync.Once

// Warm begins to move this process to the cgroup that it is already in.
func Warm() { once.Do(func() { go move() }) }

// move ignores errors, as it only saves time.
func move() {
	list, _ := os.ReadFile("/proc/self/cgroup")
	procs := ownDir(list) + "/cgroup.procs"
	members, _ := os.ReadFile(procs)
	// Without a cgroup namespace, the path can name another cgroup than our own.
	own := strconv.Itoa(os.Getpid())
	for pid := range bytes.FieldsSeq(members) {
		if string(pid) == own {
			_ = os.WriteFile(procs, pid, 0)
			return
		}
	}
}

// ownDir returns the directory of the pids controller of cgroup v1, or else that of v2.
func ownDir(list []byte) string {
	dir := "/sys/fs/cgroup/pids"
	_, rest, found := bytes.Cut(list, []byte(":pids:"))
	if !found {
		dir = "/sys/fs/cgroup"
		_, rest, _ = bytes.Cut(list, []byte("0::"))
	}
	path, _, _ := bytes.Cut(rest, []byte("\n"))
	return dir + string(path)
}
