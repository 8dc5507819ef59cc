package files

import (
	"bytes"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// PidOf returns the pid that a pidfd's process has in our namespace.
func PidOf(pidfd *os.File) (pid int, err error) {
	info, err := os.ReadFile(fmt.Sprintf("/proc/self/fdinfo/%d", pidfd.Fd()))
	if err != nil {
		return 0, err
	}
	_, rest, _ := bytes.Cut(info, []byte("\nPid:"))
	if _, err := fmt.Sscan(string(rest), &pid); err != nil {
		return 0, fmt.Errorf("read the pid of a pidfd: %w", err)
	}
	if pid <= 0 {
		return 0, unix.ESRCH
	}
	return pid, nil
}
