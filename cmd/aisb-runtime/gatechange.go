package main

import (
	"fmt"
	"slices"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"

	"github.com/aisb-runtime/aisb-runtime/internal/container"
	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/host/mirrors"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/gate"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

func gateAllowCommand() *cobra.Command {
	return gateChangeCommand("allow", "Allow a host in a running container, or in this directory's latest sandbox",
		func(rules []rule.Rule) netgate.Rules { return netgate.Rules{Allow: rules} })
}

func gateDenyCommand() *cobra.Command {
	return gateChangeCommand("deny", "Deny a host in a running container, and cut its open connections",
		func(rules []rule.Rule) netgate.Rules { return netgate.Rules{Deny: rules} })
}

func gateChangeCommand(verb, short string, change func([]rule.Rule) netgate.Rules) *cobra.Command {
	cmd := &cobra.Command{
		Use:     verb + " [flags] [ID] RULE",
		Short:   short,
		Example: fmt.Sprintf("  aisb-runtime gate %s example.com\n  aisb-runtime gate %[1]s 4f1c git.example.com:22", verb),
		Args:    arguments(1, 2),
	}
	asJSON := cmd.Flags().Bool("json", false, "print the rules now in force as JSON")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		last := len(args) - 1
		run, err := findRun(args[:last])
		if err != nil {
			return err
		}
		rules, err := parseRules(args[last], run.Project)
		if err != nil {
			return err
		}
		add := change(rules)
		now, err := changeRules(run, add)
		if err != nil {
			return err
		}
		for _, r := range add.Allow {
			if i := slices.IndexFunc(now.Deny, func(d rule.Rule) bool { return d.Overrules(r) }); i >= 0 {
				logrus.Warnf("the rule deny %s still refuses %s\nhint: lift it by allowing that very rule", now.Deny[i], r)
			}
		}
		if *asJSON {
			return printJSON(now)
		}
		if now.Cut > 0 {
			logrus.Infof("open connections cut: %d", now.Cut)
		}
		return nil
	}
	return cmd
}

// parseRules reads rules and presets for a sandbox of a project.
func parseRules(text, project string) ([]rule.Rule, error) {
	config, err := host.ReadConfig()
	if err != nil {
		return nil, err
	}
	return spec.Sources{Config: config, Registries: mirrors.Finders(project, host.Home())}.Rules(text)
}

func changeRules(run store.Run, add netgate.Rules) (gate.Outcome, error) {
	if !run.Exists() {
		return gate.Outcome{}, fmt.Errorf("container %s has ended\nhint: give the rule to the next run, with --allow or --deny", run.ID)
	}
	c, err := container.Store{Root: run.Root}.Load(run.ID)
	if err != nil {
		return gate.Outcome{}, err
	}
	defer c.Close()
	return c.ChangeRules(add)
}
