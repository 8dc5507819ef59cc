package main

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/launch"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/gatelog"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// start plans a request and carries it out.
func start(ctx context.Context, r launch.Request, io launch.IO) (*launch.Container, error) {
	published, release, err := r.ReservePorts()
	if err != nil {
		return nil, err
	}
	defer release()
	plan, err := launch.NewPlan(r)
	if err != nil {
		return nil, err
	}
	for _, p := range published {
		logrus.Infof("port %d is published on %s", p.Port, p.Host)
	}
	c, err := launch.Start(ctx, plan, io, printEvent)
	if failed, ok := errors.AsType[*launch.StartError](err); ok {
		if failed.Err != nil {
			logrus.Error(err)
		}
		return nil, exitStatus(failed.Status)
	}
	return c, err
}

// wait waits for a foreground container, says what it ran into, and exits with its status.
func wait(c *launch.Container, keep bool) error {
	defer c.Close()
	result, err := c.Wait(keep)
	warn(result.Notices)
	reportLimits(c.Plan().Limits, result)
	if err := reportRefusals(c); err != nil {
		logrus.Warn(err)
	}
	for _, event := range result.Events {
		printEvent(event)
	}
	if err != nil {
		return err
	}
	return endAs(c, result)
}

// endAs ends the program as a sandbox's command has ended. For a bundle's there is only the status, as in runc.
func endAs(c *launch.Container, r launch.Result) error {
	if r.StdoutRefused {
		logrus.Info("root's sandbox cannot open /dev/stdout when that is a file of the project that the caller also holds\n" +
			"hint: open that file for appending, as >> does, or send standard error there too")
	}
	if c.Plan().Door == spec.DoorSandbox {
		r.Interrupt.Pass()
	}
	return exitStatus(r.Status)
}

func printEvent(e store.Event) {
	if e.Warning {
		logrus.Warn(e.Text)
	} else {
		logrus.Info(e.Text)
	}
}

func reportRefusals(c *launch.Container) error {
	log, err := os.Open(c.Run.GateLog())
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

// reportLimits names each limit that the container met.
func reportLimits(limits spec.Limits, r launch.Result) {
	if r.Outcome.OutOfMemory > 0 {
		what := "killed a process"
		if r.Status == 128+int(unix.SIGKILL) {
			what = "ended the run"
		}
		logrus.Infof("the memory limit of %s %s\n"+
			"hint: raise it with --memory; files in /tmp and an ephemeral home count too", limits.Memory, what)
	}
	if r.Outcome.ForksRefused > 0 {
		logrus.Infof("the process limit of %d was reached\nhint: raise it with --pids; threads count too", limits.Pids)
	}
	if r.Outcome.TimedOut {
		logrus.Infof("the timeout of %s ended the run\nhint: raise it with --timeout", limits.Timeout)
	}
}
