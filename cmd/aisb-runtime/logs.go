package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/aisb-runtime/aisb-runtime/internal/launch"
)

func logsCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "logs [flags] ID",
		Short:   "Print the output of a detached sandbox's command",
		Example: "  aisb-runtime logs --follow task1",
		Args:    arguments(1, 1),
	}
	follow := cmd.Flags().BoolP("follow", "f", false, "go on until the sandbox ends")
	cmd.RunE = g.onContainer(func(c *launch.Container, _ []string) error {
		return c.Logs(os.Stdout, os.Stderr, *follow)
	})
	return cmd
}
