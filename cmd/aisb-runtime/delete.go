package main

import (
	"github.com/spf13/cobra"

	"github.com/aisb-runtime/aisb-runtime/internal/launch"
)

func deleteCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "delete [flags] ID",
		Short:   "Remove a container and all that it left",
		Example: "  aisb-runtime delete --force task1",
		Args:    arguments(1, 1),
	}
	force := cmd.Flags().BoolP("force", "f", false, "kill it if it runs, and succeed if it does not exist")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		notices, err := launch.Delete(g.root, args[0], *force)
		warn(notices)
		return err
	}
	return cmd
}
