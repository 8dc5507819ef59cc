package main

import (
	"github.com/spf13/cobra"

	"github.com/aisb-runtime/aisb-runtime/internal/launch"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

func createCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "create [flags] ID",
		Short:   "Create a container from a bundle, ready to start",
		Example: "  aisb-runtime create --bundle ./task --uplink host task1",
		Args:    arguments(1, 1),
	}
	flags := addBundleFlags(cmd, spec.DoorEngine)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		launch.WarmUp()
		flags.io.Detach = true
		io, err := flags.resolve()
		if err != nil {
			return err
		}
		r, err := g.bundleRequest(spec.DoorEngine, args[0], flags)
		if err != nil {
			return err
		}
		_, err = start(cmd.Context(), r, io)
		return err
	}
	return cmd
}
