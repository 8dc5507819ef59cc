package main

import (
	"errors"
	"os"

	"github.com/aisb-runtime/aisb-runtime/internal/container"
	"github.com/aisb-runtime/aisb-runtime/internal/gateproc"
	"github.com/aisb-runtime/aisb-runtime/internal/helper"
	"github.com/aisb-runtime/aisb-runtime/internal/monitor"
)

func runMonitor() error {
	helper.Rename()
	config, held, err := helper.Begin[monitor.Config]()
	if err != nil {
		return err
	}
	helper.TrimWhenSettled()
	store := container.Store{Root: config.Root}
	orphaned, err := monitor.Watch(config, held, func(workspace *os.File) error { return store.Conclude(config.ID, workspace) })
	if orphaned {
		err = errors.Join(err, store.Sweep())
	}
	return err
}

func runGate() error {
	helper.Rename()
	helper.TrimWhenSettled()
	err := gateproc.Serve()
	if errors.Is(err, gateproc.ErrLogLost) {
		return exitStatus(gateproc.StatusLogLost)
	}
	return err
}
