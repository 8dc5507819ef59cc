package monitor

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/proc/gate"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/reexec"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
)

// stateCheckEvery is how soon the monitor notices that its container's directory was deleted.
const stateCheckEvery = 2 * time.Second

// LifeCycle is the part of a monitor's work that it shares with other processes.
type LifeCycle struct {
	Kinds store.Kinds
	// Collect cleans up after the other runs of a data directory.
	Collect func(dataDir string)
	// Delete deletes a run and its container.
	Delete func(*store.Run) error
}

// watch is a monitor at work.
type watch struct {
	Job
	run                *store.Run
	pidfd, fifo, owner *os.File
	// hurry, if set, stays open until the monitor exits.
	hurry *os.File
	// work must be over before the run can end.
	work sync.WaitGroup
}

// Serve is the monitor process. It returns when the container has ended, and its caller is gone.
func Serve(cycle LifeCycle) error {
	job, held, err := reexec.Receive[Job]()
	if err != nil {
		return err
	}
	w := &watch{Job: job, run: store.Open(job.RunDir)}
	w.pidfd, w.fifo, w.owner = held[filePidfd], held[fileFIFO], held[fileOwner]
	w.run.Kill = w.fail
	if err := w.run.Resume(cycle.Kinds); err != nil {
		return err
	}
	callerGone := when(func() { _ = files.Flock(w.owner, unix.LOCK_SH) }) // it cannot fail on an open file

	running, stop := context.WithCancel(context.Background())
	w.work.Go(func() { w.startWatches(running) })
	w.work.Go(func() { cycle.Collect(w.run.DataDir()) })
	outcome, err := w.awaitExit(callerGone)
	stop()
	go w.hurryIfAbandoned(callerGone)
	w.work.Wait()

	if w.Detached && WasCommitted(w.run.StateDir()) || w.isAbandoned() {
		if err := w.run.End(outcome); err != nil {
			w.run.Note(err.Error())
			_ = w.run.End(outcome) // what gave up the first time is out of the way now
		}
	}
	w.run.ClosePassed()
	w.fifo.Close()

	<-callerGone // it may yet die before it has deleted the container
	if w.isAbandoned() {
		return errors.Join(err, cycle.Delete(w.run))
	}
	return err
}

// hurryIfAbandoned keeps the gate from waiting for slow peers once nobody waits for the run.
func (w *watch) hurryIfAbandoned(callerGone <-chan struct{}) {
	<-callerGone
	if w.isAbandoned() {
		w.hurry = gate.Hurry(w.run.StateDir())
	}
}

// isAbandoned reports whether the caller is gone without leaving the container to someone else.
func (w *watch) isAbandoned() bool {
	var owner unix.Stat_t
	if files.Flock(w.owner, unix.LOCK_SH|unix.LOCK_NB) != nil || unix.Fstat(int(w.owner.Fd()), &owner) != nil {
		return false
	}
	return owner.Nlink > 0 || !w.run.Exists() && w.run.HasJournal()
}

// startWatches takes over each resource as the caller attaches it.
func (w *watch) startWatches(running context.Context) {
	resources := w.run.Resources()
	for {
		message, passed, err := reexec.Receive[attached]()
		if errors.Is(err, io.EOF) {
			return
		}
		if err == nil && message.Resource >= len(resources) {
			err = errors.New("the run's journal is gone")
		}
		if err != nil {
			w.fail(err)
			return
		}
		for i, name := range message.Files {
			w.run.Pass(name, passed[i])
		}
		if watcher, ok := resources[message.Resource].(store.Watcher); ok {
			w.work.Go(func() {
				if err := watcher.Watch(running, w.run, w.Pid); err != nil {
					w.fail(err)
				}
			})
		}
	}
}

// fail kills a container that can no longer be watched. One that is just ending cannot be either, and need not be.
func (w *watch) fail(reason error) {
	const ending = 20 // milliseconds
	if !files.Await(w.pidfd, ending) {
		w.run.Note("the container was killed, because " + reason.Error())
		w.kill()
	}
}

func (w *watch) signal(sig unix.Signal) {
	_ = unix.PidfdSendSignal(int(w.pidfd.Fd()), sig, nil, 0) // it may have just exited
}

func (w *watch) kill() {
	if w.Usage && !files.Await(w.pidfd, 0) {
		w.run.MarkKilled()
	}
	w.signal(unix.SIGKILL)
	thaw(w.Cgroups)
}

// awaitExit kills the container when it is time to, and records its outcome when it has ended.
func (w *watch) awaitExit(callerGone <-chan struct{}) (outcome store.Outcome, err error) {
	counters := watchCounters(w.Job)
	started, exited := files.Ready(w.fifo), files.Ready(w.pidfd)
	stateCheck := time.Tick(stateCheckEvery)
	var term, kill <-chan time.Time
	for {
		select {
		case <-started:
			started = nil
			if w.Timeout > 0 {
				term = time.After(w.Timeout)
			}
		case <-term:
			// Recorded at once, so that it holds even if we are killed next.
			outcome.TimedOut = true
			err = w.run.SetOutcome(outcome)
			w.signal(unix.SIGTERM)
			kill = time.After(Grace)
		case <-kill:
			w.kill()
		case <-callerGone:
			callerGone = nil
			if w.isAbandoned() {
				w.kill()
			}
		case <-stateCheck:
			if !w.run.Exists() {
				stateCheck = nil
				w.fail(errors.New("its state in " + w.run.Root + " was deleted"))
			}
		case <-exited:
			counters.read(&outcome)
			if w.Usage {
				outcome.Ended = time.Now().UTC()
			}
			if outcome != (store.Outcome{}) {
				err = w.run.SetOutcome(outcome)
			}
			if outcome.TimedOut {
				killAll(w.Cgroups)
			}
			return outcome, err
		}
	}
}
