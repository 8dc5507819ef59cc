package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/aisb-runtime/aisb-runtime/internal/launch"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// policyFlags collects the policy table's flags in the order given. pkg/spec
// parses them, since pflag's errors would repeat a value that may be secret.
type policyFlags struct{ given []spec.Flag }

type policyFlag struct {
	key spec.Key
	to  *policyFlags
}

func (f policyFlag) Set(value string) error {
	f.to.given = append(f.to.given, spec.Flag{Name: f.key.Name, Value: value})
	return nil
}

func (policyFlag) String() string { return "" }

func (f policyFlag) Type() string {
	if f.key.Arg == "" {
		return "bool"
	}
	return f.key.Arg
}

// addPolicyFlags adds the keys that apply to a door, but for profile, which is global.
func addPolicyFlags(cmd *cobra.Command, door spec.Door) *policyFlags {
	return addKeyFlags(cmd, func(key spec.Key) bool {
		if door == spec.DoorSandbox {
			return key.Name != "profile" && !key.BundleOnly
		}
		return key.Name != "profile" && !key.SandboxOnly
	})
}

func addKeyFlags(cmd *cobra.Command, wanted func(spec.Key) bool) *policyFlags {
	p := &policyFlags{}
	cmd.Flags().SortFlags = false
	for _, key := range spec.Keys() {
		if !wanted(key) {
			continue
		}
		help := key.Help
		if key.Default != "" {
			help += " (default: " + key.Default + ")"
		}
		flag := cmd.Flags().VarPF(policyFlag{key, p}, key.Name, "", help)
		if key.Arg == "" {
			flag.NoOptDefVal = "true"
		}
	}
	return p
}

// resolve gives a request the global flags and its policy, and returns the warnings about that.
func (g *globals) resolve(r *launch.Request, flags *policyFlags) (warnings []string, err error) {
	r.Root, r.Runtime = g.root, version
	if err := g.chooseDriver(r); err != nil {
		return nil, err
	}
	extra, err := extraFlags(r.Door)
	if err != nil {
		return nil, err
	}
	all := slices.Concat(extra, flags.given)
	if g.profile != "" {
		all = append(all, spec.Flag{Name: "profile", Value: g.profile})
	}
	warnings, err = r.Resolve(g.policy, all)
	if err != nil && len(extra) > 0 {
		err = fmt.Errorf("%w\nhint: some flags come from %s", err, spec.ExtraArgs)
	}
	if err != nil {
		return warnings, err
	}
	if len(extra) > 0 {
		warnings = append(warnings, spec.ExtraArgs+" adds "+describeFlags(extra))
	}
	asksThinking := slices.ContainsFunc(flags.given, func(f spec.Flag) bool { return f.Name == "thinking" })
	bridgesPi := r.Policy.Agent == "pi" && !r.Policy.NoPiConfig && !r.Policy.NoBridge
	if asksThinking && r.Door == spec.DoorSandbox && !bridgesPi {
		warnings = append(warnings, "--thinking does nothing here: it is pi's level, and pi is not bridged\n"+
			"hint: run aisb-runtime sandbox pi, with no -- before pi and without --no-pi-config")
	}
	return warnings, nil
}

// request is resolve for a verb that shows the warnings at once.
func (g *globals) request(r launch.Request, flags *policyFlags) (launch.Request, error) {
	warnings, err := g.resolve(&r, flags)
	warn(warnings)
	return r, err
}

func warn(warnings []string) {
	for _, warning := range warnings {
		logrus.Warn(warning)
	}
}

// explainFlag offers the nearest flag for one that the verb does not have.
func explainFlag(cmd *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok || unknown.GetSpecifiedShortnames() != "" {
		// pflag repeats the whole of a bad cluster such as -eNAME=value.
		message, _, _ := strings.Cut(err.Error(), " in -")
		return fmt.Errorf("%s\nhint: see %s --help", message, cmd.CommandPath())
	}
	name := unknown.GetSpecifiedName()
	var names []string
	cmd.Flags().VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
	if near, likely := spec.Nearest(name, names); likely {
		return fmt.Errorf("unknown flag --%s\nhint: did you mean --%s?", name, near)
	}
	return fmt.Errorf("unknown flag --%s\nhint: see %s --help", name, cmd.CommandPath())
}
