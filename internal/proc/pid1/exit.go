package pid1

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/opencontainers/runc/libcontainer/utils"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/bytejson"
)

// Exit is how a command ended, and what it and the children that it waited for used.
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

// recordExit notes how the command ended, for a record, and returns its status.
func (c command) recordExit(status unix.WaitStatus) int {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_CHILDREN, &usage) // it cannot fail
	exit := NewExit(syscall.WaitStatus(status), &usage)
	if c.Exit != 0 {
		_ = json.NewEncoder(os.NewFile(uintptr(c.Exit), "exit")).Encode(exit) // without it, the run counts as killed
	}
	return exit.Status
}

// failure is why a detached command did not start.
type failure struct {
	Status  int
	Message string
}

// reportFailure passes a failure on to the caller of a detached sandbox, whose standard
// error nobody reads.
func (c command) reportFailure(status int, err error) {
	if c.Detach && err != nil {
		caller := os.NewFile(uintptr(c.Caller), "caller")
		_ = bytejson.Encode(caller, failure{status, err.Error()}, "") // it may be gone
	}
}

// AwaitLaunch reads the socket to a detached sandbox, which the command's exec closes.
func AwaitLaunch(init io.Reader) (status int, err error) {
	f, err := bytejson.Decode[failure](json.NewDecoder(init))
	if err != nil {
		return 0, nil //nolint:nilerr // it closed without a word
	}
	return f.Status, errors.New(f.Message)
}
