package main

import (
	"errors"
	"os"

	"github.com/aisb-runtime/aisb-runtime/internal/container"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/gate"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/monitor"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/reexec"
)

func runMonitor() error {
	reexec.Rename()
	config, held, err := reexec.Begin[monitor.Config]()
	if err != nil {
		return err
	}
	reexec.TrimWhenSettled()
	store := container.Store{Root: config.Root}
	orphaned, err := monitor.Watch(config, held, func(workspace *os.File) error { return store.Conclude(config.ID, workspace) })
	if orphaned {
		err = errors.Join(err, store.Sweep())
	}
	return err
}

func runGate() error {
	reexec.Rename()
	reexec.TrimWhenSettled()
	err := gate.Serve()
	if errors.Is(err, gate.ErrLogLost) {
		return exitStatus(gate.StatusLogLost)
	}
	return err
}
