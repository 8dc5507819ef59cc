package main

import (
	"github.com/aisb-runtime/aisb-runtime/internal/launch"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/gate"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/reexec"
)

func runMonitor() error {
	reexec.Rename()
	return launch.Monitor()
}

func runGate() error {
	reexec.Rename()
	return gate.Serve()
}
