package pid1

import (
	"errors"
	"io"
	"syscall"
	"time"

	"github.com/opencontainers/runc/libcontainer/utils"
	"golang.org/x/sys/unix"
)

// Exit is how a command ended, and what it and the children that it waited for used.
// PID 1 writes one as JSON.
type Exit struct {
	// Status is as a shell reports it.
	Status    int           `json:"status"`
	Signalled bool          `json:"signalled"`
	MaxRSS    uint64        `json:"maxRSS"`
	CPU       time.Duration `json:"cpu"`
}

// NewExit reads what wait4 returns.
func NewExit(status syscall.WaitStatus, usage *syscall.Rusage) Exit {
	return Exit{
		Status: utils.ExitStatus(unix.WaitStatus(status)), Signalled: status.Signaled(),
		MaxRSS: uint64(usage.Maxrss) << 10, CPU: time.Duration(usage.Utime.Nano() + usage.Stime.Nano()),
	}
}

// AwaitLaunch reads the socket to a detached sandbox, which the command's exec closes.
// A failure leaves a status and a message there.
func AwaitLaunch(init io.Reader) (status int, err error) {
	said, _ := io.ReadAll(init) // a reset too means that it has closed
	if len(said) == 0 {
		return 0, nil
	}
	return int(said[0]), errors.New(string(said[1:]))
}
