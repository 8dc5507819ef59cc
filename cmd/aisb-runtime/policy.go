package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/aisb-runtime/aisb-runtime/internal/container"
	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/host/mirrors"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/confine"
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
		if flag := cmd.Flags().VarPF(policyFlag{key, p}, key.Name, "", help); key.Arg == "" {
			flag.NoOptDefVal = "true"
		}
	}
	return p
}

// request probes the host and resolves the policy for one container.
func (g *globals) request(door spec.Door, flags *policyFlags, annotations map[string]string) (r container.Request, err error) {
	r.Door, r.Runtime = door, version
	if err := g.chooseDriver(&r); err != nil {
		return r, err
	}
	if r.Host, err = host.Probe(); err != nil {
		return r, err
	}
	extra, err := extraFlags(door)
	if err != nil {
		return r, err
	}
	sources := spec.Sources{Environ: os.Environ(), Flags: slices.Concat(extra, flags.given), Annotations: annotations}
	sources.Dir, _ = os.Getwd() // an engine may call us from a directory that is gone
	sources.Registries = mirrors.Finders(sources.Dir, r.Host.Home)
	if g.profile != "" {
		sources.Flags = append(sources.Flags, spec.Flag{Name: "profile", Value: g.profile})
	}
	if sources.Config, err = host.ReadConfig(); err != nil {
		return r, err
	}
	if g.policy != "" {
		if sources.Policy, err = host.ReadPolicy(g.policy); err != nil {
			return r, err
		}
	}
	var warnings []string
	r.Policy, warnings, err = spec.Resolve(door, sources, r.Host)
	if len(extra) > 0 && err == nil {
		warnings = append(warnings, spec.ExtraArgs+" adds "+describeFlags(extra))
	} else if len(extra) > 0 {
		err = fmt.Errorf("%w\nhint: some flags come from %s", err, spec.ExtraArgs)
	}
	if !confine.Owns { // or they were given before the process started over
		warn(warnings)
	}
	for _, f := range flags.given {
		if f.Name == "thinking" && err == nil && door == spec.DoorSandbox && (r.Policy.Agent != "pi" || r.Policy.NoPiConfig) {
			logrus.Warn("--thinking does nothing here: it is pi's level, and pi is not bridged\nhint: run aisb-runtime sandbox pi, with no -- before pi and without --no-pi-config")
		}
	}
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
