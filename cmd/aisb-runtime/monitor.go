package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/aisb-runtime/aisb-runtime/internal/container"
	"github.com/aisb-runtime/aisb-runtime/internal/helper"
	"github.com/aisb-runtime/aisb-runtime/internal/monitor"
)

func monitorCommand() *cobra.Command {
	return &cobra.Command{
		Use: "monitor ID", Hidden: true,
		RunE: func(*cobra.Command, []string) error {
			config, err := helper.Begin[monitor.Config]()
			if err != nil {
				return err
			}
			store := container.Store{Root: config.Root}
			orphaned, err := monitor.Watch(config, func(workspace *os.File) error { return store.Conclude(config.ID, workspace) })
			if orphaned {
				err = errors.Join(err, store.Sweep())
			}
			return err
		},
	}
}
