package main

import (
	"fmt"
	"os"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"

	"github.com/aisb-runtime/aisb-runtime/internal/tools/install"
)

func installCommand(g *globals) *cobra.Command {
	var o install.Options
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "install docker|podman|containerd",
		Short: "Register this binary with a container engine as the runtime \"aisb\"",
		Long: `Register this binary with a container engine as the runtime "aisb".

Every other setting stays as it is, and the old file is kept as FILE.aisb-backup.
Docker passes --policy and --profile, if they are given here, on every call.`,
		Example: "  sudo aisb-runtime install docker\n  aisb-runtime install --dry-run podman",
		Args:    arguments(1, 1),
		RunE: func(_ *cobra.Command, args []string) (err error) {
			o.Engine = args[0]
			if o.Binary, err = os.Executable(); err != nil {
				return err
			}
			if !o.Uninstall {
				if o.Args, err = engineArgs(g); err != nil {
					return err
				}
			}
			result, err := install.Run(o)
			if err != nil {
				return err
			}
			if o.Engine == "docker" && !o.Uninstall {
				logrus.Warn(install.UngatedBuilds)
			}
			if o.Engine == "podman" && !o.Uninstall {
				if err := install.CheckPodmanPolicy(); err != nil {
					logrus.Warn(err)
				}
			}
			if asJSON {
				return printJSON(result)
			}
			printInstalled(result, o.Uninstall)
			return nil
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.Config, "config", "", "the engine's configuration `file`, if it is not the usual one")
	flags.BoolVar(&o.DryRun, "dry-run", false, "print the change as a diff, and write nothing")
	flags.BoolVar(&o.Uninstall, "uninstall", false, "remove the registration")
	flags.BoolVar(&asJSON, "json", false, "report in JSON")
	return cmd
}

// engineArgs returns the global flags as an engine must pass them.
func engineArgs(g *globals) ([]string, error) {
	var args []string
	if g.policy != "" {
		if _, err := os.Stat(g.policy); err != nil {
			return nil, fmt.Errorf("--policy: %w", err)
		}
		args = append(args, "--policy", g.policy)
	}
	if g.profile != "" {
		args = append(args, "--profile", g.profile)
	}
	return args, nil
}

func printInstalled(r install.Result, removed bool) {
	switch {
	case !r.Changed:
		fmt.Println(r.Config, "needs no change.")
		return
	case r.DryRun:
		fmt.Print(r.Diff)
		return
	case removed:
		fmt.Printf("Removed the runtime \"aisb\" from %s.\n", r.Config)
	default:
		fmt.Printf("Registered the runtime \"aisb\" in %s.\n", r.Config)
	}
	if r.Backup != "" {
		fmt.Printf("The old file is %s.\n", r.Backup)
	}
	if r.Reload != "" {
		fmt.Println("To apply this, run: sudo", r.Reload)
	}
}
