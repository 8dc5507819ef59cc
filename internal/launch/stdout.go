package launch

import (
	"io"
	"os"
	"sync/atomic"

	"github.com/aisb-runtime/aisb-runtime/internal/proc/pid1"
)

// stdoutWatch notices an error message about /dev/stdout. The kernel tells nobody else that it did not open.
type stdoutWatch struct {
	named atomic.Bool
	// file is set if the errors do not pass through us, and offset is where they begin in it.
	file   *os.File
	offset int64
}

func (w *stdoutWatch) Write(message []byte) (int, error) {
	if pid1.NamesStdout(string(message)) {
		w.named.Store(true)
	}
	return len(message), nil
}

// refused is for when the process has ended, and its output has been copied.
func (w *stdoutWatch) refused() bool {
	const most = 16 << 20
	if w.file != nil {
		defer w.file.Close()
		_, _ = io.Copy(w, io.NewSectionReader(w.file, w.offset, most)) // it costs only a hint
	}
	return w.named.Load()
}

// watchStdout watches a process for which /dev/stdout will not open.
func (p *Process) watchStdout(stdout, stderr pid1.Output) {
	if !stdout.Shared {
		return
	}
	p.streams.CopyErrors(&p.stdout)
	if info, err := stderr.File.Stat(); err == nil {
		p.stdout.file, _ = os.Open("/proc/self/fd/2") // see refused
		p.stdout.offset = info.Size()
	}
}
