// Package store keeps runs: their names, what they hold, and what outlives them.
//
// A run has an id that is never reused. Its name, which is its container's id, is
// only an alias for the latest run that had it. In the data directory:
//
//	runs/ID/      the history: where it ran, the gate's log, notices and the outcome
//	journals/ID   the resources that it holds, until its container is deleted
//	scratch/ID/   its private files, until it ends
package store

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/bytejson"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

const (
	// version 1 had no journal, and gave one directory to all runs of a name.
	version = 2

	runName     = "run.json"
	outcomeName = "outcome.json"
	killedName  = "killed"
	// linkName, in a container's directory, leads to the history of its run.
	linkName = "run"
)

// Run is one use of a container, from its creation to its deletion.
type Run struct {
	Version int       `json:"version"`
	Name    string    `json:"id"`
	Created time.Time `json:"created"`
	// Root is the state directory that holds the container.
	Root string `json:"root"`
	// Project is the directory that it was started from.
	Project string `json:"project,omitempty"`
	// HasProject says that Project is a sandbox's project, and so can have settings.
	HasProject bool `json:"hasProject,omitempty"`
	// Image is the digest of its image, if it has one of ours.
	Image string `json:"image,omitempty"`
	// Pod is the Kubernetes pod that it belongs to, if containerd says so.
	Pod spec.Pod `json:"pod,omitzero"`

	// Dir holds the history.
	Dir string `json:"-"`
	// Report, if set, shows events to the user of this process.
	Report func(Event) `json:"-"`
	// Kill is set in the monitor. It is for a [Watcher] that fails, but has more to do once the container is gone.
	Kill func(reason error) `json:"-"`

	journal   *os.File
	resources []Resource
	// acquires says that this process prepared the resources.
	acquires bool
	passed   passed
}

// Outcome says how a run ended.
type Outcome struct {
	// Aborted says that the start failed, so the command never ran.
	Aborted  bool `json:"-"`
	TimedOut bool `json:"timedOut,omitempty"`
	// OutOfMemory counts the processes killed for it.
	OutOfMemory uint64 `json:"outOfMemory,omitempty"`
	// ForksRefused counts the processes and threads that could not start.
	ForksRefused uint64 `json:"forksRefused,omitempty"`
	// These are set for a run that is recorded. The cgroup gives the usage.
	Ended      time.Time     `json:"ended,omitzero"`
	PeakMemory uint64        `json:"peakMemory,omitempty"`
	CPU        time.Duration `json:"cpu,omitempty"`
}

// StatusTimedOut is the exit status of a run that its timeout ended.
const StatusTimedOut = 124

// NewID returns an id for a run with a name.
func NewID(name string) string { return name + "-" + strings.ToLower(rand.Text()[:12]) }

// New returns a run that has not begun.
func New(root, name, id string) *Run {
	return &Run{Version: version, Name: name, Root: root, Dir: filepath.Join(host.DataDir(), "runs", id)}
}

// Load returns the run whose history is in dir. If that cannot be read, the run has no name.
func Load(dir string) *Run {
	r, _ := files.ReadJSON[*Run](filepath.Join(dir, runName))
	if r == nil {
		r = &Run{}
	}
	r.Dir = dir
	return r
}

// ID returns the id, which starts with the name.
func (r *Run) ID() string { return filepath.Base(r.Dir) }

// DataDir returns the directory that the run is kept in, which need not be this process's own.
func (r *Run) DataDir() string { return filepath.Dir(filepath.Dir(r.Dir)) }

// StateDir returns the directory of the run's container. Once the run no longer
// [Run.Exists], that may be another's.
func (r *Run) StateDir() string { return filepath.Join(r.Root, r.Name) }

// GateLog returns the path of the gate's log.
func (r *Run) GateLog() string { return filepath.Join(r.Dir, "gate.jsonl") }

// Exists reports whether the run still has its container.
func (r *Run) Exists() bool {
	if r.Name == "" {
		return false
	}
	owner, err := os.Readlink(filepath.Join(r.StateDir(), linkName))
	if r.Version == 1 {
		return err != nil && files.Exists(r.StateDir())
	}
	return owner == r.Dir
}

// Begin ties the run to its container's directory, and makes its history and its journal.
func (r *Run) Begin() error {
	if err := os.Symlink(r.Dir, filepath.Join(r.StateDir(), linkName)); err != nil {
		return err
	}
	if err := r.write(); err != nil {
		const hint = "hint: set XDG_DATA_HOME to a writable directory with free space"
		return fmt.Errorf("make a place for the run's history: %w\n%s", err, hint)
	}
	return nil
}

// write does not sync, which every start would wait for. A power cut ends the
// run, and what it left is then found by its scratch directory alone.
func (r *Run) write() error {
	r.Created = time.Now().UTC()
	line, err := bytejson.Marshal(r)
	if err != nil {
		return err
	}
	line = append(line, '\n')
	if err := os.MkdirAll(r.Dir, 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(r.Dir, runName), line, 0o600); err != nil {
		return err
	}
	return r.createJournal(line)
}

// tidy removes what was half written, and the history itself if that was all of
// it. Its writers must be gone.
func (r *Run) tidy() {
	files.RemovePartial(r.Dir, runName, outcomeName)
	if info, err := os.Stat(filepath.Join(r.Dir, runName)); err == nil && info.Size() == 0 {
		_ = os.Remove(filepath.Join(r.Dir, runName)) // or else Prune does
	}
	_ = syscall.Rmdir(r.Dir) // if it is empty
}

// MarkKilled notes that the container is about to be killed from outside.
func (r *Run) MarkKilled() {
	_ = os.WriteFile(filepath.Join(r.Dir, killedName), nil, 0o600) // the kill must go ahead
}

// WasKilled reports whether MarkKilled was called.
func (r *Run) WasKilled() bool { return files.Exists(filepath.Join(r.Dir, killedName)) }

// SetOutcome records how the run ended.
func (r *Run) SetOutcome(o Outcome) error {
	return files.WriteJSON(filepath.Join(r.Dir, outcomeName), o)
}

// Outcome returns what SetOutcome recorded.
func (r *Run) Outcome() (Outcome, error) {
	o, err := files.ReadJSON[Outcome](filepath.Join(r.Dir, outcomeName))
	if errors.Is(err, fs.ErrNotExist) {
		return o, nil // it met no limit
	}
	return o, err
}
