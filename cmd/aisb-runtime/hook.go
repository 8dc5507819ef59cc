package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"

	"github.com/aisb-runtime/aisb-runtime/internal/launch"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/agent"
	"github.com/aisb-runtime/aisb-runtime/pkg/seed"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

func hookCommand(g *globals) *cobra.Command {
	return parentCommand("hook", "OCI hooks, for use with other runtimes", seedCommand(g))
}

func seedCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "seed [flags]",
		Short: "Seed a container's home with pi's configuration",
		Long: "Seed a container's home with pi's configuration, as a prestart or createRuntime hook.\n" +
			"It reads the container's state on standard input. This runtime adds the hook by itself.",
		Example: "  aisb-runtime hook seed --agent pi --pi-dir /home/me/.pi/agent <state.json",
		Args:    arguments(0, 0),
	}
	flags := addKeyFlags(cmd, func(key spec.Key) bool {
		return slices.Contains([]string{"agent", "thinking", "no-pi-config", "pi-dir"}, key.Name)
	})
	job := cmd.Flags().String("job", "", "do what this runtime has prepared in `FILE`")
	cmd.RunE = func(*cobra.Command, []string) error {
		var state specs.State
		if err := json.NewDecoder(os.Stdin).Decode(&state); err != nil || state.Pid <= 0 {
			return errors.New("standard input is not the state of a container that is being created\n" +
				"hint: name this command in hooks.prestart of a config.json")
		}
		if *job != "" {
			return agent.RunSeedJob(*job, state.Pid)
		}
		return g.seedForeign(flags, state)
	}
	return cmd
}

// seedForeign seeds a container of another runtime, whose spec is fixed by now.
func (g *globals) seedForeign(flags *policyFlags, state specs.State) error {
	var s specs.Spec
	if err := readDocument(filepath.Join(state.Bundle, configName), &s); err != nil {
		return err
	}
	if s.Process == nil || s.Root == nil {
		return fmt.Errorf("the %s in %s has no process or no root", configName, state.Bundle)
	}
	r, err := g.request(launch.Request{Door: spec.DoorEngine, Spec: &s}, flags)
	if err != nil {
		return err
	}
	if r.Policy.Agent != "pi" || r.Policy.NoPiConfig || r.Policy.NoBridge {
		logrus.Info("nothing to seed: that takes --agent pi, or the annotation aisb.agent=pi")
		return nil
	}
	pi, err := agent.Pi(r.Policy, s.Process)
	if err != nil {
		return err
	}
	bridge, err := pi.Load()
	if err != nil {
		return err
	}
	warnings, err := bridge.Plant(state.Pid, seed.Locate(&s, state.Bundle))
	warn(append(bridge.Notes, warnings...))
	return err
}
