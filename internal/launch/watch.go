package launch

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/gate"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate"
)

// searchInterval is how often a watch looks for new gates.
const searchInterval = 250 * time.Millisecond

// GateUpdate is the news of one run's gate.
type GateUpdate struct {
	Run *store.Run
	netgate.Status
	// Gone says that the gate has ended. If it is restarted, more updates follow.
	Gone bool
}

// WatchGates makes the gates of the user's sandboxes ask about connections, also those that start
// later, until ctx ends. With a run, it does so for that one alone, and closes the channel at its end.
func WatchGates(ctx context.Context, only *store.Run) (<-chan GateUpdate, error) {
	w := &gateWatch{only: only, updates: make(chan GateUpdate)}
	if only != nil {
		if err := checkWatchable(only); err != nil {
			return nil, err
		}
	} else {
		announcement, err := gate.Announce(host.DataDir())
		if err != nil {
			return nil, fmt.Errorf("tell new sandboxes of the watch: %w", err)
		}
		context.AfterFunc(ctx, func() { announcement.Close() })
	}
	go w.search(ctx)
	return w.updates, nil
}

func checkWatchable(run *store.Run) error {
	if !run.Exists() {
		return fmt.Errorf("container %s has ended\nhint: its log is still there: aisb-runtime gate logs %[1]s", run.Name)
	}
	c, err := Load(run.Root, run.Name)
	if err != nil {
		return err
	}
	defer c.Close()
	if c.state.Version == 1 {
		return fmt.Errorf("container %s is of a release that cannot be watched\nhint: use gate logs -f", c.ID)
	}
	_, err = c.ChangeRules(netgate.Change{})
	return err
}

type gateWatch struct {
	only    *store.Run
	updates chan GateUpdate
	// attached has the ids of the runs that are being followed.
	attached sync.Map
}

func (w *gateWatch) search(ctx context.Context) {
	var following sync.WaitGroup
	defer close(w.updates)
	defer following.Wait()
	for ctx.Err() == nil && (w.only == nil || w.only.Exists()) {
		for _, run := range w.runs() {
			if _, known := w.attached.LoadOrStore(run.ID(), true); !known {
				following.Go(func() { w.follow(ctx, run) })
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(searchInterval):
		}
	}
}

func (w *gateWatch) runs() (runs []*store.Run) {
	if w.only != nil {
		return []*store.Run{w.only}
	}
	for _, run := range store.Unfinished(host.DataDir()) {
		if gate.IsUsers(run) && run.Exists() {
			runs = append(runs, run)
		}
	}
	return runs
}

// follow passes on the updates of a run's gate for as long as that lives.
func (w *gateWatch) follow(ctx context.Context, run *store.Run) {
	defer w.attached.Delete(run.ID())
	watcher, err := gate.Watch(gate.LeaseOf(run.StateDir()))
	if err != nil {
		return // it has no gate, or none yet
	}
	defer watcher.Close()
	defer context.AfterFunc(ctx, func() { watcher.Close() })()
	for gone := !run.Exists(); !gone; { // or else its name, and so that gate, is another's by now
		status, err := watcher.Next()
		gone = err != nil
		select {
		case w.updates <- GateUpdate{run, status, gone}:
		case <-ctx.Done():
			return
		}
	}
}

// AllowOnce admits the connections that wait on a question of a run's gate.
func AllowOnce(run *store.Run, q netgate.Question) error {
	return gate.AllowOnce(gate.LeaseOf(run.StateDir()), q)
}
