package seed

import (
	"fmt"
	"os"
	"runtime"
	"slices"

	"github.com/moby/sys/user"
	"golang.org/x/sys/unix"
)

// runAs calls f on a thread that has the given ids and no capabilities. The first
// of gids is the primary group.
func runAs(uid int, gids []int, f func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // and never unlocked: the thread ends with its new identity
		if err := setThreadIDs(uid, gids); err != nil {
			done <- fmt.Errorf("cannot act as the container's user, the host's %d:%d: %w\n"+
				"hint: run the container as the user that you are mapped to", uid, gids[0], err)
			return
		}
		done <- f()
	}()
	return <-done
}

// setThreadIDs changes the calling thread alone, which unix.Setresuid would not.
func setThreadIDs(uid int, gids []int) error {
	// An ordinary user's container keeps that user's groups too.
	if err := ignore(unix.Setgroups(gids), unix.EPERM); err != nil {
		return err
	}
	for _, call := range [][2]int{{unix.SYS_SETRESGID, gids[0]}, {unix.SYS_SETRESUID, uid}} {
		id := uintptr(call[1])
		if _, _, errno := unix.RawSyscall(uintptr(call[0]), id, id, id); errno != 0 {
			return errno
		}
	}
	var none [2]unix.CapUserData
	return unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0])
}

// hostIDs translates ids of pid's user namespace into ours.
func hostIDs(pid int, mapName string, ids ...uint32) ([]int, error) {
	ranges, err := user.ParseIDMapFile(fmt.Sprintf("/proc/%d/%s", pid, mapName))
	if err != nil {
		return nil, err
	}
	// Read from within the same namespace, the map would lead to its parent.
	ours, _ := os.Readlink("/proc/self/ns/user")
	theirs, err := os.Readlink(fmt.Sprintf("/proc/%d/ns/user", pid))
	mapped := make([]int, len(ids))
	for i, id := range ids {
		j := slices.IndexFunc(ranges, func(r user.IDMap) bool { return r.ID <= int64(id) && int64(id) < r.ID+r.Count })
		if j < 0 {
			return nil, fmt.Errorf("%d is not in its %s", id, mapName)
		}
		mapped[i] = int(id)
		if ours != theirs {
			mapped[i] += int(ranges[j].ParentID - ranges[j].ID)
		}
	}
	return mapped, err
}
