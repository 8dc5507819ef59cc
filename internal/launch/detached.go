package launch

import (
	"fmt"
	"io"
	"time"

	"github.com/opencontainers/runc/libcontainer"

	"github.com/aisb-runtime/aisb-runtime/internal/proc/monitor"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/record"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
)

func (c *Container) checkDetached() error {
	_, found, err := resourceOf[*record.Logs](c)
	c.Run.Close() // or we would count as looking after the run
	if err == nil && !found {
		err = fmt.Errorf("the status and the output of %s go to its caller\n"+
			"hint: they are kept for a sandbox that this release started with --detach", c.ID)
	}
	return err
}

// Await waits until a detached sandbox has ended, and its run too.
func (c *Container) Await() (r Result, err error) {
	if err := c.checkDetached(); err != nil {
		return r, err
	}
	monitor.WaitForever(c.Dir())
	for !c.HasStopped() && c.Run.Exists() { // the monitor has died, and the watchdog is at work
		time.Sleep(10 * time.Millisecond)
	}
	if c.Lock(0) == nil { // a delete that is under way ends the run
		c.Unlock()
	}
	if _, err := c.hasEnded(); err != nil {
		return r, err
	}
	r.Outcome, err = c.Run.Outcome()
	r.Status, r.Notices = record.EndingOf(c.Run, r.Outcome).ExitStatus, c.Run.Notices()
	return r, err
}

// Logs copies the output of a detached sandbox, with follow until it has ended.
func (c *Container) Logs(stdout, stderr io.Writer, follow bool) error {
	if err := c.checkDetached(); err != nil {
		return err
	}
	return record.CopyLogs(c.Run, stdout, stderr, func() bool { return follow && monitor.IsThere(c.Dir()) })
}

// Status returns the container's status. One with a record counts as running until that is published.
func (c *Container) Status() (libcontainer.Status, error) {
	status, err := c.Inner().Status()
	if err != nil || status != libcontainer.Stopped || !c.records() || c.state.Version == 1 {
		return status, err
	}
	// What keeps the run from ending is for delete to report.
	if ended, err := c.hasEnded(); !ended && err == nil {
		return libcontainer.Running, nil
	}
	return status, nil
}

// hasEnded reports whether the run of a stopped container has ended. It ends one that nobody else will.
func (c *Container) hasEnded() (bool, error) {
	run := store.Open(c.Run.Dir)
	defer run.Close()
	if !run.IsInUse() {
		return true, collectRun(run)
	}
	err := run.Resume(kinds)
	return run.HasEnded(), err
}
