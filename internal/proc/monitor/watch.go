package monitor

import (
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/guard"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/scratch"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
)

// watch is a monitor at work.
type watch struct {
	Config
	run         store.Run
	pidfd, fifo *os.File
	exited      <-chan struct{}
	// chores must be over before the container counts as ended.
	chores sync.WaitGroup
}

// Watch is the monitor, given what [helper.Begin] returned. It returns when the
// container has ended, and reports whether its caller died. If no caller is there
// to do so, it calls conclude.
func Watch(c Config, held []*os.File, conclude func(workspace *os.File) error) (orphaned bool, err error) {
	w := watch{Config: c, run: store.Run{Dir: c.RunDir}, pidfd: held[filePidfd], fifo: held[fileFIFO]}
	for _, f := range held[fileFIFO:] { // the FIFO closes last
		defer f.Close()
	}
	lease, workspace := held[fileLease], held[fileWorkspace]
	w.exited = when(func() { files.Await(w.pidfd, -1) })
	w.startChores(map[string]*os.File{"stdout": held[fileStdout], "stderr": held[fileStderr]})

	orphaned, err = w.await()
	lease.Close()
	w.chores.Wait()
	// A sandbox's PID 1 may have seen its caller die before we did.
	if orphaned = orphaned || IsOrphan(c.Owner); c.Concludes && (orphaned || c.Owner == "") {
		if err := conclude(workspace); err != nil {
			w.run.Note(err.Error())
		}
	}
	return orphaned, err
}

func (w *watch) startChores(outputs map[string]*os.File) {
	for name, pipe := range outputs {
		if pipe != nil {
			w.chores.Go(func() { _, _ = io.Copy(scratch.Draft(w.RunDir).Stream(name), pipe) }) // until the sandbox is gone
		}
	}
	if g := guard.Load(w.Dir, w.run.Note); g != nil {
		w.chores.Go(func() { w.guard(g) })
	}
	w.chores.Go(func() {
		scratch.Sweep(w.RunDir)
		_ = w.run.Prune() // the next monitor tries again
	})
}

func (w *watch) guard(g *guard.Guard) {
	// A sandbox that is just ending cannot be guarded either, and need not be.
	const ending = 20 // milliseconds
	if err := g.Run(w.Pid, w.exited); err != nil && !files.Await(w.pidfd, ending) {
		w.kill()
		w.run.Note("the sandbox was killed, because the project could not be guarded: " + err.Error())
	}
	<-w.exited
	g.Finish()
}

func (w *watch) send(sig unix.Signal) { _ = unix.PidfdSendSignal(int(w.pidfd.Fd()), sig, nil, 0) } // it may have just exited

func (w *watch) kill() {
	w.send(unix.SIGKILL)
	thaw(w.Cgroups)
}

// await enforces the timeout until the container has ended, and records its outcome.
func (w *watch) await() (orphaned bool, err error) {
	counters := watchCounters(w.Cgroups, w.Record)
	started := when(func() { files.Await(w.fifo, -1) })
	var callerDied <-chan struct{}
	if w.Owner != "" {
		callerDied = when(func() { _, _ = files.Lock(w.Owner, unix.LOCK_SH) }) // no file is no caller either
	}
	var term, kill <-chan time.Time
	var outcome store.Outcome
	for {
		select {
		case <-started:
			if started = nil; w.Timeout > 0 {
				term = time.After(w.Timeout)
			}
		case <-term:
			// Recorded at once, so that it holds even if we are killed next.
			outcome.TimedOut = true
			err = w.run.SetOutcome(outcome)
			w.send(unix.SIGTERM)
			kill = time.After(Grace)
		case <-callerDied:
			callerDied, orphaned = nil, true
			w.kill()
		case <-kill:
			w.kill()
		case <-w.exited:
			if counters.read(&outcome); w.Record {
				outcome.Ended = time.Now().UTC()
			}
			if outcome != (store.Outcome{}) {
				err = w.run.SetOutcome(outcome)
			}
			if outcome.TimedOut {
				killAll(w.Cgroups)
			}
			return orphaned, err
		}
	}
}

// when returns a channel that closes once wait has returned.
func when(wait func()) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		wait()
		close(done)
	}()
	return done
}
