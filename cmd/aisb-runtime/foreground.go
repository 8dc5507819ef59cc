package main

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/sirupsen/logrus"

	"github.com/aisb-runtime/aisb-runtime/internal/container"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/reexec"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/gatelog"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// runToEnd creates and starts a container. Unless it is detached, it then waits
// for it, says what it ran into, and deletes it. Only a detached one returns nil.
func (g *globals) runToEnd(r container.Request, io container.IO, keep bool) error {
	c, process, err := g.store().Create(r, io)
	if err != nil {
		return err
	}
	defer c.Close()
	if status := process.Interrupted(); status != 0 {
		return cmp.Or[error](c.Destroy(), exitStatus(status))
	}
	if err := c.Start(); err != nil {
		return errors.Join(err, c.Destroy())
	}
	if io.Detach {
		status, err := process.Launched()
		if err != nil {
			logrus.Error(errors.Join(err, c.Destroy()))
			return exitStatus(status)
		}
		return nil
	}
	reexec.TrimWhenSettled()
	status, err := process.Wait()
	if err != nil {
		return errors.Join(err, c.Destroy(), process.Flush())
	}

	finish := c.Destroy
	if keep {
		finish = c.Keep
	}
	// The command has run, so only the loss of its output or its record still
	// overrides its status. A slow reader holds up nothing but a record.
	var finishErr, lost error
	if c.Records() {
		lost = errors.Join(process.Flush(), c.Conclude(process))
		finishErr = finish()
	} else {
		finishErr = errors.Join(c.Conclude(process), finish())
		lost = process.Flush()
	}
	warn(c.Run().Notices())
	status, err = reportLimits(c, status)
	if err = errors.Join(finishErr, reportRefusals(c), err); err != nil {
		logrus.Warn(err)
	}
	return cmp.Or[error](lost, exitStatus(status))
}

func reportRefusals(c *container.Container) error {
	log, err := os.Open(c.Run().GateLog())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer log.Close()
	refusals, err := gatelog.Refusals(log)
	if len(refusals) > 0 {
		logrus.Infof("the gate refused (see aisb-runtime gate logs %s):", c.ID)
	}
	for _, refusal := range refusals {
		logrus.Info("  " + refusal)
	}
	if len(refusals) > 0 && c.Plan().Policy.Net == spec.NetDeny {
		logrus.Info("hint: net is deny, so a rule also needs --net allow")
	}
	if err != nil {
		return err
	}
	if _, err := log.Seek(0, io.SeekStart); err != nil {
		return err
	}
	failures, err := gatelog.Failures(log)
	for _, failure := range failures {
		logrus.Info(failure)
	}
	return err
}

// reportLimits names each limit that the container met, and returns the run's status.
func reportLimits(c *container.Container, status int) (int, error) {
	outcome, err := c.Run().Outcome()
	limits := c.Plan().Limits
	if outcome.OutOfMemory > 0 {
		what := "killed a process"
		if status == 128+9 && !outcome.TimedOut {
			what = "ended the run"
		}
		logrus.Infof("the memory limit of %s %s\nhint: raise it with --memory; files in /tmp and an ephemeral home count too", limits.Memory, what)
	}
	if outcome.ForksRefused > 0 {
		logrus.Infof("the process limit of %d was reached\nhint: raise it with --pids; threads count too", limits.Pids)
	}
	if outcome.TimedOut {
		logrus.Infof("the timeout of %s ended the run\nhint: raise it with --timeout", limits.Timeout)
		status = store.StatusTimedOut
	}
	return status, err
}
