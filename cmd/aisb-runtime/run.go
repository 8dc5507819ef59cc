package main

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/aisb-runtime/aisb-runtime/internal/launch"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

func runCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run [flags] DIR | ID",
		Short: "Create and start a container from a bundle, and wait for it",
		Long: "Run the bundle in DIR under a generated id, or as in runc the one at --bundle under ID.\n" +
			"Its aisb.* annotations can ask for policy, within what the host permits.",
		Example: "  aisb-runtime run ./bundle\n  aisb-runtime run --timeout 10m --bundle ./task task1",
		Args:    arguments(1, 1),
	}
	flags := addBundleFlags(cmd, spec.DoorRun)
	cmd.Flags().BoolVarP(&flags.io.Detach, "detach", "d", false, "return once the container has started")
	keep := cmd.Flags().Bool("keep", false, "do not delete the container when it ends")
	cmd.Flags().Bool("no-subreaper", false, "accepted as in runc: this runtime is never a subreaper")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		launch.WarmUp()
		io, err := flags.resolve()
		if err != nil {
			return err
		}
		id := args[0]
		// An id has no slash, so with one it is a directory even if that is a mistake.
		isDir := flags.bundle == "" && (strings.Contains(id, "/") || files.Exists(filepath.Join(id, configName)))
		if isDir {
			flags.bundle, id = id, randomID()
		}
		r, err := g.bundleRequest(spec.DoorRun, id, flags)
		if err != nil {
			return err
		}
		c, err := start(cmd.Context(), r, io)
		switch {
		case err != nil:
			return err
		case !io.Detach:
			return wait(c, *keep)
		case isDir:
			_, err = fmt.Println(id) // the caller has no other way to learn it
		}
		return err
	}
	return cmd
}
