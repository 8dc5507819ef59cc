// Package node is the Kubernetes node agent. It runs in the node's root, and leaves
// all that concerns a container to the runtime, so no fence depends on it.
//
//	API server --pods, ConfigMap--> reconciler --"pods sync"--> runtime --> gates
//	    ^                               | statuses                            | logs
//	    +------------ Events ------- reporter <-------------------------------+
package node

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"
)

// Config is the agent's settings. Its paths are the node's.
type Config struct {
	// Node is this node's name, and Namespace the one that has the policy's ConfigMap.
	Node, Namespace string
	API             *rest.Config
	// Listen is the address of the metrics.
	Listen string
	// Runtime is the binary to install in BinDir.
	Runtime *os.File
	BinDir  string
	// Restart is the command that makes containerd read ContainerdConfig again.
	ContainerdConfig string
	Restart          []string
	Uninstall        bool

	Log *slog.Logger
	// Decisions receives a line of JSON for each decision of a gate.
	Decisions io.Writer
}

// Run runs the agent until ctx ends.
func Run(ctx context.Context, c Config) error {
	api, err := connect(c)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", c.Listen)
	if err != nil {
		return err
	}
	m := newMetrics()
	var ready atomic.Bool
	server := &http.Server{Handler: m.handler(&ready), ReadHeaderTimeout: 10 * time.Second}
	tasks, running := errgroup.WithContext(ctx)
	context.AfterFunc(running, func() { server.Close() })
	tasks.Go(func() error { return server.Serve(listener) })
	tasks.Go(func() error {
		if !c.Uninstall {
			return serve(running, c, api, m, &ready)
		}
		err := uninstall(running, c, api)
		ready.Store(err == nil)
		return err
	})
	err = tasks.Wait()
	if ctx.Err() != nil && (errors.Is(err, http.ErrServerClosed) || errors.Is(err, context.Canceled)) {
		return nil
	}
	return err
}

func serve(ctx context.Context, c Config, api *cluster, m *metrics, ready *atomic.Bool) error {
	if err := install(ctx, c); err != nil {
		return err
	}
	tasks, ctx := errgroup.WithContext(ctx)
	events := newEventQueue(c.Log, m)
	r := &reconciler{Config: c, api: api, events: events, metrics: m, ready: ready, work: newWork()}
	r.reporter = newReporter(c, events, m, r.work.addPod)
	tasks.Go(func() error { return events.run(ctx, api.createEvent) })
	tasks.Go(func() error { return r.reporter.run(ctx) })
	tasks.Go(func() error { return r.run(ctx) })
	return tasks.Wait()
}
