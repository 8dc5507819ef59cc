package container

import (
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/sirupsen/logrus"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/agent"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

const (
	seedJobName    = "seed.json"
	seedReportName = seedJobName + reportSuffix
	reportSuffix   = ".report"
	// seedTimeout, in seconds, outlasts the hook's waits for locks.
	seedTimeout = 90
)

// seedReport is the hook's answer. A hook's own output is dropped if it
// succeeds, and mangled if it fails.
type seedReport struct {
	Warnings []string `json:"warnings,omitempty"`
	Error    string   `json:"error,omitempty"`
}

// Briefing returns what the name of the container's agent implied.
func (c *Container) Briefing() agent.Briefing { return c.state.Briefing }

// addSeedHook adds `hook seed` to s, if there is something to seed.
func (c *Container) addSeedHook(s *specs.Spec) error {
	b := &c.state.Briefing
	if b.Seed == nil {
		return nil
	}
	if c.Plan().Door == spec.DoorSandbox {
		if warnings, planted := b.Seed.IsPlanted(b.Place); planted {
			b.Warnings = append(b.Warnings, warnings...)
			return nil
		}
	}
	var hooks specs.Hooks
	if s.Hooks != nil {
		hooks = *s.Hooks
	}
	// createRuntime is the present name of prestart.
	hooks.CreateRuntime = append(slices.Clip(hooks.CreateRuntime), specs.Hook{
		Path: "/proc/self/exe", Args: []string{"aisb-runtime", "hook", "seed", "--job", c.path(seedJobName)},
		Env: []string{}, Timeout: new(seedTimeout),
	})
	s.Hooks = &hooks
	return files.WriteJSON(c.path(seedJobName), b)
}

// RunSeedJob is the hook's side of addSeedHook.
func RunSeedJob(job string, pid int) error {
	b, err := files.ReadJSON[agent.Briefing](job)
	if err != nil || b.Seed == nil {
		return err
	}
	var report seedReport
	if report.Warnings, err = b.Seed.Plant(pid, b.Place); err != nil {
		report.Error = err.Error()
	}
	if len(report.Warnings) == 0 && err == nil {
		return nil
	}
	return errors.Join(err, files.WriteJSON(job+reportSuffix, report))
}

// reportSeeding says what was implied and what the hook found, and returns the
// hook's error, if it had one.
func (c *Container) reportSeeding() error {
	b := c.Briefing()
	if len(b.Implied) > 0 {
		logrus.Infof("agent %s implies: %s", b.Agent, strings.Join(b.Implied, ", "))
	}
	report, err := files.ReadJSON[seedReport](c.path(seedReportName))
	for _, warning := range slices.Concat(b.Warnings, report.Warnings) {
		logrus.Warn(warning)
	}
	if report.Error != "" {
		return errors.New("seed the home: " + report.Error)
	}
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	return err
}
