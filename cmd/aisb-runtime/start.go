package main

import (
	"github.com/spf13/cobra"

	"github.com/aisb-runtime/aisb-runtime/internal/launch"
)

func startCommand(g *globals) *cobra.Command {
	return &cobra.Command{
		Use:     "start ID",
		Short:   "Run the process of a created container",
		Example: "  aisb-runtime start task1",
		Args:    arguments(1, 1),
		RunE:    g.onContainer(func(c *launch.Container, _ []string) error { return c.Start() }),
	}
}
