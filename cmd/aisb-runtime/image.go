package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/docker/go-units"
	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"

	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/image"
)

func imageCommand() *cobra.Command {
	return parentCommand("image", "List and remove images and snapshots",
		imageListCommand(), imagePruneCommand())
}

// imageReport leaves out an image's variables, which may hold its builder's secrets.
type imageReport struct {
	Ref    string    `json:"ref"`
	Digest string    `json:"digest"`
	Bytes  int64     `json:"bytes"`
	Pulled time.Time `json:"pulled"`
}

func printImages(images []image.Image, asJSON bool) error {
	reports := make([]imageReport, len(images))
	for i, img := range images {
		reports[i] = imageReport{img.Ref, img.Digest, img.Bytes, img.Pulled}
	}
	if asJSON {
		return printJSON(reports)
	}
	table := newTable("IMAGE\tDIGEST\tSIZE\tFETCHED")
	for _, r := range reports {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n",
			printable(r.Ref), r.Digest, units.BytesSize(float64(r.Bytes)), localTime(r.Pulled))
	}
	return table.Flush()
}

func imageListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "ls [flags]", Short: "List the images", Example: "  aisb-runtime image ls", Args: arguments(0, 0),
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(*cobra.Command, []string) error { return printImages(image.List(), *asJSON) }
	return cmd
}

func imagePruneCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "prune [flags] [IMAGE...]",
		Short: "Remove the named images, or all, but for those that a sandbox has",
		Long: "Remove images, and list those that went.\n" +
			"A tag is looked up once, so this is also how to get its newest image.",
		Example: "  aisb-runtime image prune\n  aisb-runtime image prune python:3",
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(_ *cobra.Command, names []string) error {
		for _, name := range names {
			if !slices.ContainsFunc(image.List(), func(img image.Image) bool { return img.Is(name) }) {
				return fmt.Errorf("there is no image %s\nhint: aisb-runtime image ls lists them", name)
			}
		}
		removed, inUse, err := image.Prune(func(img image.Image) bool {
			return len(names) == 0 || slices.ContainsFunc(names, img.Is)
		})
		for _, img := range inUse {
			logrus.Infof("%s stays: a sandbox has it", img.Ref)
		}
		return errors.Join(printImages(removed, *asJSON), err)
	}
	return cmd
}
