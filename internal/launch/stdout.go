package launch

import (
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/pid1"
)

// stdoutWatch notices an error message about /dev/stdout. The kernel tells nobody else that it did not open.
type stdoutWatch struct{ refused atomic.Bool }

func (w *stdoutWatch) Write(message []byte) (int, error) {
	if pid1.NamesStdout(string(message)) {
		w.refused.Store(true)
	}
	return len(message), nil
}

// watchStdout watches a process for which /dev/stdout will not open.
func (p *Process) watchStdout(o pid1.Output) {
	if o.File == nil || o.MayAppend || o.Alone || !host.Privileged() {
		return
	}
	if flags, err := unix.FcntlInt(o.File.Fd(), unix.F_GETFL, 0); err == nil && flags&unix.O_APPEND == 0 {
		p.streams.CopyErrors(&p.stdout)
	}
}
