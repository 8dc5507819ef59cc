package main

import (
	"github.com/spf13/cobra"

	"github.com/aisb-runtime/aisb-runtime/internal/launch"
)

func waitCommand(g *globals) *cobra.Command {
	return &cobra.Command{
		Use:   "wait ID",
		Short: "Wait for a detached sandbox to end, and exit with its status",
		Long: "Wait until a detached sandbox has ended and its record, if it has one, is published.\n" +
			"The exit status is the one that sandbox would have given, or 125 on an error.",
		Example: "  aisb-runtime wait task1",
		Args:    arguments(1, 1),
		RunE: g.onContainer(func(c *launch.Container, _ []string) error {
			result, err := c.Await()
			if err != nil {
				return err
			}
			warn(result.Notices)
			reportLimits(c.Plan().Limits, result)
			return exitStatus(result.Status)
		}),
	}
}
