package main

import (
	"errors"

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
			orphaned, err := monitor.Watch(config)
			if orphaned {
				err = errors.Join(err, container.Store{Root: config.Root}.Sweep())
			}
			return err
		},
	}
}
