package agent

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/aisb-runtime/aisb-runtime/internal/host/logins"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/intercept"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

const (
	reportSuffix = ".report"
	// hookTimeout, in seconds, outlasts the hook's waits for locks.
	hookTimeout = 90
)

// Seeder is the resource that gives the seeding hook its job, and tells the user what the agent's name implied.
type Seeder struct {
	store.Base
	defaults Defaults
	hooked   bool
	// notes are the warnings of a seeding that no hook does.
	notes []string
}

// report is the hook's answer. A hook's own output is dropped if it succeeds, and mangled if it fails.
type report struct {
	Warnings []string `json:"warnings,omitempty"`
	Error    string   `json:"error,omitempty"`
}

func jobPath(r *store.Run) string { return filepath.Join(r.StateDir(), "seed.json") }

// replacementPath is where a run keeps a text that it shows in place of files of the host's.
func replacementPath(r *store.Run, text []byte) string {
	return filepath.Join(r.StateDir(), fmt.Sprintf("bridged-%.8x", sha256.Sum256(text)))
}

// PlanSeeding adds `hook seed` to a plan, if there is something to seed.
func PlanSeeding(r *store.Run, plan *spec.Plan, d Defaults) *Seeder {
	for _, shown := range slices.Sorted(maps.Keys(d.replaced)) {
		plan.Spec.Mounts = append(plan.Spec.Mounts, specs.Mount{
			Destination: shown, Source: replacementPath(r, d.replaced[shown]), Type: "bind",
			Options: []string{"bind", "ro", "nosuid", "nodev", "noexec"},
		})
	}
	if d.Seed == nil {
		return &Seeder{defaults: d}
	}
	if key := spec.Getenv(plan.Spec.Process.Env, d.keyVariable); d.seedKey != nil && intercept.HasStandIn(key) {
		d.seedKey(key)
	}
	if plan.Door == spec.DoorSandbox {
		if notes, planted := d.Seed.IsPlanted(d.Place); planted {
			return &Seeder{defaults: d, notes: notes}
		}
	}
	var hooks specs.Hooks
	if plan.Spec.Hooks != nil {
		hooks = *plan.Spec.Hooks
	}
	// createRuntime is the present name of prestart.
	hooks.CreateRuntime = append(slices.Clip(hooks.CreateRuntime), specs.Hook{
		Path: "/proc/self/exe", Args: []string{"aisb-runtime", "hook", "seed", "--job", jobPath(r)},
		Env: []string{}, Timeout: new(hookTimeout),
	})
	plan.Spec.Hooks = &hooks
	return &Seeder{defaults: d, hooked: true}
}

// Kind implements [store.Resource].
func (*Seeder) Kind() string { return "seed" }

// Prepare writes the hook's job.
func (s *Seeder) Prepare(_ context.Context, r *store.Run) error {
	for _, name := range s.defaults.given {
		if err := logins.Default().NoteGiven(name, s.defaults.home); err != nil {
			return err
		}
	}
	for _, text := range s.defaults.replaced {
		path := replacementPath(r, text)
		if files.Exists(path) {
			continue
		}
		if err := files.Replace(path, text, 0o644); err != nil {
			return err
		}
	}
	s.defaults.saveScans()
	if !s.hooked {
		return nil
	}
	return files.WriteJSON(jobPath(r), s.defaults)
}

// Attach says what was implied and what the hook found. If the plan needed no hook, and the home that it
// saw has since been set aside or removed, Attach seeds the new one.
func (s *Seeder) Attach(_ context.Context, r *store.Run, pid int) (err error) {
	if d := s.defaults; d.Seed != nil && !s.hooked && !d.Place.WasSeeded() {
		d.Place.Root = "/" // the container has changed its root by now
		if s.notes, err = d.Seed.Plant(pid, d.Place); err != nil {
			return fmt.Errorf("seed the home: %w", err)
		}
	}
	return s.Report(r)
}

// Report is Attach for a container that did not come to be. It returns the hook's error, if that was why.
func (s *Seeder) Report(r *store.Run) error {
	d := s.defaults
	if len(d.Implied) > 0 {
		r.Inform("agent " + d.Agent + " implies: " + strings.Join(d.Implied, ", "))
	}
	answer, err := files.ReadJSON[report](jobPath(r) + reportSuffix)
	for _, warning := range slices.Concat(d.Warnings, s.notes, answer.Warnings) {
		r.Warn(warning)
	}
	switch {
	case answer.Error != "":
		return errors.New("seed the home: " + answer.Error)
	case errors.Is(err, fs.ErrNotExist):
		return nil
	}
	return err
}

// RunSeedJob is the hook's side of a [Seeder].
func RunSeedJob(job string, pid int) error {
	d, err := files.ReadJSON[Defaults](job)
	if err != nil || d.Seed == nil {
		return err
	}
	var answer report
	if answer.Warnings, err = d.Seed.Plant(pid, d.Place); err != nil {
		answer.Error = err.Error()
	}
	if len(answer.Warnings) == 0 && err == nil {
		return nil
	}
	return errors.Join(err, files.WriteJSON(job+reportSuffix, answer))
}
