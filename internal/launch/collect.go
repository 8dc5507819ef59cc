package launch

import (
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/container"
	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/monitor"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/review"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/rootfs"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// Monitor is the monitor process.
func Monitor() error {
	return monitor.Serve(monitor.LifeCycle{Kinds: kinds, Collect: Collect, Delete: deleteAbandoned})
}

// deleteAbandoned is the monitor's delete, for a caller that has died or a state directory that is gone.
func deleteAbandoned(run *store.Run) error {
	outcome, _ := run.Outcome() // there may be none
	c, err := open(run.Root, run.Name)
	if err == nil {
		defer c.Container.Close()
		err = c.Lock(0)
	}
	if !run.Exists() {
		return run.Remove(outcome)
	}
	if err != nil {
		return err
	}
	c.Run = run
	if err := c.loadToRemove(true); err != nil {
		return err
	}
	return c.remove(outcome)
}

// collectOrphans deletes the containers of a state directory whose callers have
// died. It passes over those that someone is busy with, but for the one whose name is wanted.
func collectOrphans(containers container.Store, wanted string, warn func(string)) error {
	ids, err := containers.IDs()
	for _, id := range ids {
		wait := unix.LOCK_NB
		if id == wanted {
			wait = 0
		}
		if err := deleteIfOrphan(containers, id, wait); err != nil {
			warn(fmt.Sprintf("clean up after %s, whose caller died: %v", id, err))
		}
		// In any other state directory, an empty one may be what runc has just made.
		if id == wanted || containers.Root == host.RunDir() {
			containers.RemoveIfEmpty(id)
		}
	}
	return err
}

func deleteIfOrphan(containers container.Store, id string, lockFlags int) error {
	if !containers.IsOrphan(id) {
		return nil
	}
	c, err := open(containers.Root, id)
	if err != nil {
		return nil // it was deleted meanwhile, or is another user's
	}
	defer c.Close()
	if c.Lock(lockFlags) != nil || !containers.IsOrphan(id) {
		return nil
	}
	if err := c.loadToRemove(true); err != nil {
		return err
	}
	return c.remove(store.Outcome{})
}

// Collect ends the runs of a data directory that nobody looks after any more, as
// after a reboot. Every monitor and every delete calls it. What fails for one run
// stays for the next call, and for doctor to report.
func Collect(dataDir string) {
	for _, run := range store.Unattended(dataDir) {
		_ = collectRun(run)
		run.Close()
	}
	review.Collect(dataDir)
	rootfs.Collect(dataDir)
	_ = store.Prune(dataDir)
}

func collectRun(run *store.Run) error {
	if run.IsInUse() { // it may have been new when it was listed
		return nil
	}
	if run.Exists() {
		return endUnwatched(run)
	}
	outcome, _ := run.Outcome() // a monitor that was killed left none
	if !run.HasJournal() {
		return collectScratch(run, outcome)
	}
	if err := run.Resume(kinds); err != nil {
		return err
	}
	if err := run.Lock(unix.LOCK_NB); err != nil {
		return err
	}
	return run.Remove(outcome)
}

// endUnwatched ends a run that has lost its monitor. Its container stays, stopped, to be deleted.
func endUnwatched(run *store.Run) error {
	// Most have ended, and only wait for that.
	if err := run.Resume(kinds); err != nil || run.HasEnded() {
		return err
	}
	c, err := open(run.Root, run.Name)
	if err != nil {
		return err
	}
	defer c.Container.Close()
	if err := c.Lock(unix.LOCK_NB); err != nil || !run.Exists() {
		return err
	}
	run.Close() // to be read again, now that nobody else is at it
	c.Run = run
	if err := c.load(); err != nil || !c.hasLostMonitor() {
		return err
	}
	if err := c.stop(); err != nil {
		return err
	}
	return c.end(store.Outcome{})
}

// Leftover is something of ours that is of no more use, and what removes it.
type Leftover struct{ What, Fix string }

// Leftovers lists what only awaits a delete or the next run. It changes nothing.
func Leftovers(root string) (left []Leftover) {
	containers := container.Store{Root: root}
	ids, _ := containers.IDs() // what cannot be listed cannot be deleted either
	for _, id := range ids {
		if why := whyLeft(containers, id); why != "" {
			left = append(left, Leftover{"the container " + id + " " + why, "aisb-runtime delete --force " + id})
		}
	}
	for _, run := range store.Unattended(host.DataDir()) {
		if run.Exists() {
			continue
		}
		found := Leftover{
			"the run " + run.ID() + " belongs to no container",
			"the next run removes it: aisb-runtime sandbox --temp true",
		}
		if err := run.Resume(kinds); err != nil {
			found.What, found.Fix, _ = strings.Cut(err.Error(), "\nhint: ")
		}
		run.Close()
		left = append(left, found)
	}
	return left
}

func whyLeft(containers container.Store, id string) string {
	c, err := open(containers.Root, id)
	if err != nil {
		return ""
	}
	defer c.Close()
	switch {
	case c.Lock(unix.LOCK_NB) != nil: // someone is at it
		return ""
	case containers.IsOrphan(id):
		return "has lost its caller"
	case files.Exists(c.OwnerFile()), !c.IsOurs():
		return ""
	case errors.Is(c.load(), errStateVersion):
		return ""
	case c.Inner() == nil || !monitor.WasCommitted(c.Dir()):
		return "was left half made"
	case c.hasLostMonitor():
		return "has lost its monitor"
	case c.HasStopped() && c.Plan().Door != spec.DoorEngine:
		return "has stopped"
	}
	return ""
}
