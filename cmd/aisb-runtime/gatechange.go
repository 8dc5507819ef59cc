package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/runc/libcontainer"
	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/launch"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

func allowing(rules ...rule.Rule) netgate.Change {
	return netgate.Change{Rules: netgate.Rules{Allow: rules}}
}

func denying(rules ...rule.Rule) netgate.Change {
	return netgate.Change{Rules: netgate.Rules{Deny: rules}}
}

func revoking(rules ...rule.Rule) netgate.Change { return netgate.Change{Revoke: rules} }

// ruleChange is gate allow, deny or revoke.
type ruleChange struct {
	change            func(...rule.Rule) netgate.Change
	asJSON, all, save bool
}

func gateAllowCommand() *cobra.Command {
	c := &ruleChange{change: allowing}
	cmd := c.command("allow", "Allow a host in a running container, or in this project's sandbox")
	cmd.Flags().BoolVar(&c.save, "save", false, "also keep the rule for the project's later runs, in your configuration")
	return cmd
}

func gateDenyCommand() *cobra.Command {
	c := &ruleChange{change: denying}
	return c.command("deny", "Deny a host in a running container, and cut its open connections")
}

func gateRevokeCommand() *cobra.Command {
	c := &ruleChange{change: revoking}
	return c.command("revoke", "Take an allow rule away, and cut the open connections that needed it")
}

func (c *ruleChange) command(verb, short string) *cobra.Command {
	cmd := &cobra.Command{
		Use:   verb + " [flags] [ID] RULE",
		Short: short,
		Example: fmt.Sprintf("  aisb-runtime gate %s example.com\n  aisb-runtime gate %[1]s 4f1c git.example.com:22",
			verb),
		Args: arguments(1, 2),
		RunE: func(_ *cobra.Command, args []string) error { return c.run(args[:len(args)-1], args[len(args)-1]) },
	}
	cmd.Flags().BoolVar(&c.asJSON, "json", false, "print the rules now in force as JSON")
	cmd.Flags().BoolVar(&c.all, "all", false, "change every sandbox that runs in this project")
	return cmd
}

func (c *ruleChange) run(id []string, text string) error {
	runs, project, err := c.runsToChange(id)
	if err != nil {
		return err
	}
	if len(id) == 0 && slices.ContainsFunc(runs, func(run *store.Run) bool { return run.Name == text }) {
		return fmt.Errorf("%s is the sandbox, and the rule is missing\n"+
			"hint: give a host after it; for a host of that very name, write it twice", text)
	}
	rules, err := launch.ParseRules(text, project)
	if err != nil {
		return err
	}
	if c.save {
		dir, path, err := launch.SaveRules(project, rules)
		if err != nil {
			return err
		}
		logrus.Infof("saved for %s in %s", dir, path)
	}
	if len(runs) == 1 {
		return c.apply(runs[0], rules)
	}
	var failed []error
	for _, run := range runs {
		if err := c.apply(run, rules); err != nil {
			failed = append(failed, fmt.Errorf("%s: %w", run.Name, err))
		}
	}
	return errors.Join(failed...)
}

// runsToChange returns the named run, or those that are running here. It does not guess among
// several. A rule can be saved with none running.
func (c *ruleChange) runsToChange(id []string) (runs []*store.Run, project string, err error) {
	if len(id) > 0 && c.all {
		return nil, "", errors.New("--all contradicts an id\nhint: give one or the other")
	}
	if len(id) == 0 {
		if project, err = unix.Getwd(); err != nil {
			return nil, "", err
		}
		runs = runningAround(project)
	}
	if len(runs) == 0 && (len(id) > 0 || !c.save) {
		run, err := findRun(id) // one that has ended is then reported as such
		if err != nil {
			return nil, "", err
		}
		runs = []*store.Run{run}
	}
	var names []string
	for _, run := range runs {
		if c.save && !run.HasProject {
			return nil, "", errNoProject(run)
		}
		names, project = append(names, run.Name), run.Project
	}
	if len(runs) > 1 && !c.all {
		return nil, "", fmt.Errorf("several sandboxes are running here: %s\nhint: give the id of one, or --all",
			strings.Join(names, ", "))
	}
	if c.save {
		runs = slices.DeleteFunc(runs, func(run *store.Run) bool { return !isRunning(run) })
	}
	return runs, project, nil
}

func errNoProject(run *store.Run) error {
	return fmt.Errorf("container %s has no project to save a rule for\n"+
		"hint: allow it for this run, or put it in a profile", run.Name)
}

// runningAround returns the runs that are running here, or else in the nearest project that holds it.
func runningAround(here string) []*store.Run {
	all := store.Existing()
	for dir := here; ; dir = filepath.Dir(dir) {
		runs := slices.DeleteFunc(slices.Clone(all), func(run *store.Run) bool {
			return run.Project != dir || dir != here && !run.HasProject || !isRunning(run)
		})
		if len(runs) > 0 || dir == filepath.Dir(dir) {
			return runs
		}
	}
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
	return err == nil && status != libcontainer.Stopped
}

func loadRunning(run *store.Run) (*launch.Container, error) {
	if !run.Exists() {
		return nil, fmt.Errorf("container %s has ended\n"+
			"hint: give the next run its rules with --allow and --deny; gate allow --save keeps one for all runs in %s",
			run.Name, host.UserConfigFile())
	}
	return launch.Load(run.Root, run.Name)
}

func (c *ruleChange) apply(run *store.Run, rules spec.RuleList) error {
	container, err := loadRunning(run)
	if err != nil {
		return err
	}
	defer container.Close()
	asked := c.change(rules.Allow...)
	now, err := container.ChangeRules(asked)
	if err != nil {
		return err
	}
	for _, r := range asked.Allow {
		if i := slices.IndexFunc(now.Deny, func(d rule.Rule) bool { return d.Overrules(r) }); i >= 0 {
			logrus.Warnf("the rule deny %s still refuses %s\nhint: lift it by allowing that very rule", now.Deny[i], r)
		}
	}
	for _, r := range asked.Revoke {
		if i := slices.IndexFunc(now.Allow, func(a rule.Rule) bool { return a.Upholds(r) }); i >= 0 {
			logrus.Warnf("the rule allow %s still lets some of %s through\nhint: revoke that too, or use gate deny",
				now.Allow[i], r)
		}
	}
	warnOfConfigured(run, asked.Revoke)
	if len(asked.Allow) == 0 {
		rules.Presets = nil // a tool is led only to what is allowed
	}
	added := slices.Concat(asked.Allow, asked.Deny)
	if err := container.AddVariables(added, rules.Env()); err != nil {
		return err
	}
	explainLateRules(container.Plan(), added, rules.Presets)
	if c.asJSON {
		return printJSON(now)
	}
	if now.Cut > 0 {
		logrus.Infof("open connections cut: %d", now.Cut)
	}
	return nil
}

// warnOfConfigured names the revoked rules that the next sandbox will have again.
func warnOfConfigured(run *store.Run, revoked []rule.Rule) {
	if len(revoked) == 0 {
		return
	}
	var project string
	if run.HasProject {
		project = run.Project
	}
	configured, paths, _ := launch.ConfiguredAllow(project) // the next start reports a broken configuration
	for _, r := range revoked {
		if slices.Contains(configured, r) {
			logrus.Warnf("the configuration allows %s, so the rule returns at the next run\n"+
				"hint: take it out of %s", r, strings.Join(paths, " or "))
		}
	}
}

// explainLateRules names what the processes in a sandbox lack, since they started without these rules.
func explainLateRules(plan *spec.Plan, added []rule.Rule, presets []spec.Preset) {
	if n := plan.Network; slices.ContainsFunc(added, rule.Rule.Narrow) && !n.HasTrustFile() {
		who := "a program in it that brings its own roots"
		if n.ForeignRoot {
			who = "a program of the image that is not node, and not started by a new exec,"
		}
		logrus.Infof("the sandbox started without a method or path rule, so %s will not trust the gate\n"+
			"hint: lead it to %s, as with SSL_CERT_FILE or REQUESTS_CA_BUNDLE", who, spec.TrustFile)
	}
	for _, p := range presets {
		isNew := !slices.ContainsFunc(plan.Policy.AllowedPresets(), func(o spec.Preset) bool { return o.Name == p.Name })
		if isNew && len(p.Env)+len(p.Files) > 0 {
			logrus.Infof("@%s is allowed, but programs that already run lack the settings that lead to a mirror\n"+
				"hint: if the host uses one, start the sandbox again with --allow @%[1]s, or after gate allow --save", p.Name)
		}
	}
}
