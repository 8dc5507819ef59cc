package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/launch"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
)

// globals are the flags that every verb takes.
type globals struct {
	root, policy, profile   string
	log, logFormat          string
	cgroupManager, rootless string
	debug, systemdCgroup    bool

	flags *pflag.FlagSet
}

func (g *globals) register(flags *pflag.FlagSet) {
	g.flags = flags
	flags.StringVar(&g.policy, "policy", "", "read policy from a TOML `FILE`")
	flags.StringVar(&g.profile, "profile", "", "use the [profile.`NAME`] table of the host's configuration")
	flags.StringVar(&g.root, "root", host.RunDir(), "`DIR` for the state of containers")
	flags.StringVar(&g.log, "log", "", "also write messages to `FILE`")
	flags.StringVar(&g.logFormat, "log-format", "text", "`FORMAT` of that file: text or json")
	flags.BoolVar(&g.debug, "debug", false, "log more")
	flags.BoolVar(&g.systemdCgroup, "systemd-cgroup", false, "the same as --cgroup-manager systemd")
	flags.StringVar(&g.cgroupManager, "cgroup-manager", "", "`DRIVER` for cgroups: cgroupfs or systemd")
	flags.StringVar(&g.rootless, "rootless", "auto", "`WHETHER` cgroups may be out of reach: true, false or auto")
}

func (g *globals) setUp(cmd *cobra.Command, _ []string) error {
	if err := setUpLog(cmd.Name(), g.log, g.logFormat, g.debug); err != nil {
		return err
	}
	// An unset variable in --policy "$FILE" must not mean "no policy".
	for _, name := range []string{"policy", "profile", "root"} {
		if f := g.flags.Lookup(name); f.Changed && f.Value.String() == "" {
			return fmt.Errorf("--%s is empty\nhint: give it a value, or leave it out", name)
		}
	}
	// Creating a container changes the working directory.
	return absolute(&g.root, &g.policy)
}

func absolute(paths ...*string) (err error) {
	for _, path := range paths {
		if *path != "" && err == nil {
			*path, err = filepath.Abs(*path)
		}
	}
	return err
}

// chooseDriver passes the cgroup flags on.
func (g *globals) chooseDriver(r *launch.Request) error {
	switch {
	case g.cgroupManager == "cgroupfs" && g.systemdCgroup:
		return errors.New("--systemd-cgroup contradicts --cgroup-manager cgroupfs")
	case g.cgroupManager == "systemd", g.cgroupManager == "" && g.systemdCgroup:
		r.Systemd = new(true)
	case g.cgroupManager == "cgroupfs":
		r.Systemd = new(false)
	case g.cgroupManager != "":
		return fmt.Errorf("--cgroup-manager %q is neither cgroupfs nor systemd", g.cgroupManager)
	}
	if g.rootless == "auto" {
		return nil
	}
	rootless, err := strconv.ParseBool(g.rootless)
	if err != nil {
		return fmt.Errorf("--rootless %q is not true, false or auto", g.rootless)
	}
	r.Rootless = &rootless
	return nil
}

// onContainer adapts a verb whose first argument is a container's id.
func (g *globals) onContainer(run func(c *launch.Container, args []string) error) func(*cobra.Command, []string) error {
	return func(_ *cobra.Command, args []string) error {
		c, err := launch.Load(g.root, args[0])
		if err != nil {
			return err
		}
		defer c.Close()
		return run(c, args[1:])
	}
}

// findRun returns the run that args name, or else this directory's latest.
func findRun(args []string) (*store.Run, error) {
	if len(args) > 0 {
		return launch.FindRun(args[0])
	}
	dir, err := os.Getwd()
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return nil, err
	}
	return store.Latest(dir)
}

// arguments checks how many arguments a verb got. A negative most is any number.
func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return fmt.Errorf("%s needs more arguments\nhint: usage: %s", cmd.Name(), cmd.UseLine())
		case most >= 0 && len(args) > most:
			return fmt.Errorf("%s does not take the argument %q\n"+
				"hint: usage: %s", cmd.Name(), args[most], cmd.UseLine())
		}
		return nil
	}
}
