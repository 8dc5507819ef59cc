package integration

import (
	"os"
	"syscall"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

func TestMain(m *testing.M) { os.Exit(lab.Main(m)) }

// Exit statuses that are not the command's own.
const (
	timedOut  = 124
	ownError  = 125
	execError = 255
	killed    = 128 + int(syscall.SIGKILL)
)
