package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"

	"github.com/aisb-runtime/aisb-runtime/internal/launch"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/gate"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
)

func gateAllowCommand() *cobra.Command {
	return gateChangeCommand("allow", "Allow a host in a running container, or in this directory's sandbox",
		func(rules []rule.Rule) netgate.Change { return netgate.Change{Rules: netgate.Rules{Allow: rules}} })
}

func gateDenyCommand() *cobra.Command {
	return gateChangeCommand("deny", "Deny a host in a running container, and cut its open connections",
		func(rules []rule.Rule) netgate.Change { return netgate.Change{Rules: netgate.Rules{Deny: rules}} })
}

func gateRevokeCommand() *cobra.Command {
	return gateChangeCommand("revoke", "Take an allow rule away, and cut the open connections that needed it",
		func(rules []rule.Rule) netgate.Change { return netgate.Change{Revoke: rules} })
}

func gateChangeCommand(verb, short string, change func([]rule.Rule) netgate.Change) *cobra.Command {
	cmd := &cobra.Command{
		Use:   verb + " [flags] [ID] RULE",
		Short: short,
		Example: fmt.Sprintf("  aisb-runtime gate %s example.com\n  aisb-runtime gate %[1]s 4f1c git.example.com:22",
			verb),
		Args: arguments(1, 2),
	}
	asJSON := cmd.Flags().Bool("json", false, "print the rules now in force as JSON")
	all := cmd.Flags().Bool("all", false, "change every sandbox that runs in this directory")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		last := len(args) - 1
		runs, err := runsToChange(args[:last], *all)
		if err != nil {
			return err
		}
		rules, err := launch.ParseRules(args[last], runs[0].Project)
		if err != nil {
			return err
		}
		if len(runs) == 1 {
			return applyChange(runs[0], change(rules), *asJSON)
		}
		var failed []error
		for _, run := range runs {
			if err := applyChange(run, change(rules), *asJSON); err != nil {
				failed = append(failed, fmt.Errorf("%s: %w", run.Name, err))
			}
		}
		return errors.Join(failed...)
	}
	return cmd
}

// runsToChange returns the named run, or those that are running here. It does not guess among several.
func runsToChange(args []string, all bool) ([]*store.Run, error) {
	if len(args) > 0 && all {
		return nil, errors.New("--all contradicts an id\nhint: give one or the other")
	}
	latest, err := findRun(args)
	if err != nil || len(args) > 0 {
		return []*store.Run{latest}, err
	}
	running := slices.DeleteFunc(store.From(latest.Project), func(run *store.Run) bool { return !isRunning(run) })
	if len(running) == 0 {
		return []*store.Run{latest}, nil // which is then reported as ended
	}
	if len(running) > 1 && !all {
		var names []string
		for _, run := range running {
			names = append(names, run.Name)
		}
		return nil, fmt.Errorf("several sandboxes are running here: %s\nhint: give the id of one, or --all",
			strings.Join(names, ", "))
	}
	return running, nil
}

func isRunning(run *store.Run) bool {
	if !run.Exists() {
		return false
	}
	c, err := launch.Load(run.Root, run.Name)
	if err != nil {
		return false
	}
	defer c.Close()
	status, err := c.Inner().Status()
	return err == nil && status.String() != string(specs.StateStopped)
}

func applyChange(run *store.Run, asked netgate.Change, asJSON bool) error {
	now, err := changeRules(run, asked)
	if err != nil {
		return err
	}
	for _, r := range asked.Allow {
		if i := slices.IndexFunc(now.Deny, func(d rule.Rule) bool { return d.Overrules(r) }); i >= 0 {
			logrus.Warnf("the rule deny %s still refuses %s\nhint: lift it by allowing that very rule", now.Deny[i], r)
		}
	}
	if asJSON {
		return printJSON(now)
	}
	if now.Cut > 0 {
		logrus.Infof("open connections cut: %d", now.Cut)
	}
	return nil
}

func changeRules(run *store.Run, change netgate.Change) (gate.Outcome, error) {
	if !run.Exists() {
		return gate.Outcome{}, fmt.Errorf("container %s has ended\n"+
			"hint: give the rule to the next run, with --allow or --deny", run.Name)
	}
	c, err := launch.Load(run.Root, run.Name)
	if err != nil {
		return gate.Outcome{}, err
	}
	defer c.Close()
	return c.ChangeRules(change)
}
