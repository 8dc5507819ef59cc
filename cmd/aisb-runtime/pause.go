package main

import (
	"github.com/spf13/cobra"

	"github.com/aisb-runtime/aisb-runtime/internal/launch"
)

func pauseCommand(g *globals) *cobra.Command {
	return &cobra.Command{
		Use:     "pause ID",
		Short:   "Freeze a container's processes; its timeout keeps running",
		Example: "  aisb-runtime pause task1",
		Args:    arguments(1, 1),
		RunE:    g.onContainer(func(c *launch.Container, _ []string) error { return c.Inner().Pause() }),
	}
}

func resumeCommand(g *globals) *cobra.Command {
	return &cobra.Command{
		Use:     "resume ID",
		Short:   "Thaw a paused container",
		Example: "  aisb-runtime resume task1",
		Args:    arguments(1, 1),
		RunE:    g.onContainer(func(c *launch.Container, _ []string) error { return c.Inner().Resume() }),
	}
}
