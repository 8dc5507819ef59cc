package launch

import (
	"errors"
	"runtime/debug"
	"time"

	"github.com/aisb-runtime/aisb-runtime/internal/container/stdio"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/gate"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/record"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// Result is how a foreground run ended.
type Result struct {
	// Status is the run's exit status, as a shell would report it.
	Status  int
	Outcome store.Outcome
	// Interrupt is the Ctrl-C that ended it.
	Interrupt stdio.Interrupt
	// ContainerTimedOut says that an exec met the timeout of its container, and not its own.
	ContainerTimedOut bool
	// StdoutRefused says that the process seems to have failed to open /dev/stdout.
	StdoutRefused bool
	// Notices were noted during the run, and Events were reported as it ended.
	Notices []string
	Events  []store.Event
}

// Wait relays a foreground container's streams and signals until it ends. It then
// ends the run, and deletes the container unless it is to be kept.
//
// Once the command has run, the only errors are the loss of its output or of its
// record. The result is valid with those too.
func (c *Container) Wait(keep bool) (r Result, err error) {
	// The terminal is raw until the output is flushed.
	c.Run.Report = func(e store.Event) { r.Events = append(r.Events, e) }
	time.AfterFunc(2*time.Second, debug.FreeOSMemory) // what the start took, if the run lasts
	if r.Status, err = c.first.Wait(); err != nil {
		return r, errors.Join(err, c.delete(store.Outcome{Aborted: true}), c.first.Flush())
	}
	r.Interrupt = c.first.interrupt()
	defer c.hurryOnSignal()()
	var problem error
	r.Outcome, problem = c.Run.Outcome()
	if r.Outcome.TimedOut {
		r.Status = store.StatusTimedOut
	}
	// A slow reader holds up nothing but a record, which needs all the output.
	if c.records() {
		err = errors.Join(c.first.Flush(), c.leaveExit(), c.Run.End(r.Outcome))
		problem = errors.Join(problem, c.finish(r.Outcome, keep))
	} else {
		problem = errors.Join(problem, c.finish(r.Outcome, keep))
		err = c.first.Flush()
	}
	if problem != nil {
		c.Run.Warn(problem.Error())
	}
	c.nameMissing(r.Status)
	r.Notices, r.StdoutRefused = c.Run.Notices(), c.first.stdout.refused()
	return r, err
}

// hurryOnSignal keeps the gate from waiting for slow peers, once the user has asked for the run to end.
func (c *Container) hurryOnSignal() (stop func()) {
	ended, p := make(chan struct{}), c.first
	go func() {
		for !p.wasSignalled && p.interrupted() == 0 && p.streams.Interrupt() == stdio.NoInterrupt {
			select {
			case <-ended:
				return
			case <-time.After(50 * time.Millisecond):
			}
		}
		defer gate.Hurry(c.Dir()).Close()
		<-ended
	}()
	return func() { close(ended) }
}

// leaveExit tells the record how a bundle's process ended. In a sandbox, PID 1 has.
func (c *Container) leaveExit() error {
	if c.Plan().Door == spec.DoorSandbox {
		return nil
	}
	return files.WriteJSON(record.ExitFile(c.Run), c.first.exit)
}

func (c *Container) finish(o store.Outcome, keep bool) error {
	if keep {
		return errors.Join(c.Run.End(o), c.Disown())
	}
	return c.delete(o)
}
