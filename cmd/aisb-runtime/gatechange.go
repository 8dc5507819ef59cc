package main

import (
	"fmt"
	"slices"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"

	"github.com/aisb-runtime/aisb-runtime/internal/launch"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/gate"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
)

func gateAllowCommand() *cobra.Command {
	return gateChangeCommand("allow", "Allow a host in a running container, or in this directory's latest sandbox",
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
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		last := len(args) - 1
		run, err := findRun(args[:last])
		if err != nil {
			return err
		}
		rules, err := launch.ParseRules(args[last], run.Project)
		if err != nil {
			return err
		}
		asked := change(rules)
		now, err := changeRules(run, asked)
		if err != nil {
			return err
		}
		for _, r := range asked.Allow {
			if i := slices.IndexFunc(now.Deny, func(d rule.Rule) bool { return d.Overrules(r) }); i >= 0 {
				logrus.Warnf("the rule deny %s still refuses %s\n"+
					"hint: lift it by allowing that very rule", now.Deny[i], r)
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
