package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/aisb-runtime/aisb-runtime/internal/launch"
)

func snapshotCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "snapshot [flags] ID NAME",
		Short: "Keep the files of a sandbox with an image, to start others from",
		Long: "Keep the files of a running or stopped sandbox as the image snapshot:NAME.\n" +
			"Its processes, its project and its mounts are no part of that.",
		Example: "  aisb-runtime snapshot task1 prepared\n  aisb-runtime sandbox --temp --image snapshot:prepared",
		Args:    arguments(2, 2),
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = g.onContainer(func(c *launch.Container, args []string) error {
		img, err := c.Snapshot(args[0])
		if err != nil {
			return fmt.Errorf("take a snapshot of %s: %w", c.ID, err)
		}
		if *asJSON {
			return printJSON(imageReport{img.Ref, img.Digest, img.Bytes, img.Pulled})
		}
		_, err = fmt.Println(img.Ref)
		return err
	})
	return cmd
}
