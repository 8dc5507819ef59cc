// Package store keeps what outlives a container: where it ran, the gate's
// log and why it ended. It is also how a container is found by someone who does
// not know its engine's state directory.
package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

const (
	version = 1
	// keep is how many runs are remembered, besides those that still exist.
	keep = 500

	runName     = "run.json"
	outcomeName = "outcome.json"
)

// Run is the entry of one container.
type Run struct {
	Version int       `json:"version"`
	ID      string    `json:"id"`
	Created time.Time `json:"created"`
	// Root is the state directory that holds the container.
	Root string `json:"root"`
	// Project is the directory that it was started from.
	Project string `json:"project,omitempty"`
	// Image is the digest of its image, if it has one of ours.
	Image string `json:"image,omitempty"`
	// Dir holds the entry's files.
	Dir string `json:"-"`
}

// Outcome says which limits a container ran into.
type Outcome struct {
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

// Dir returns the directory of the entry with a name.
func Dir(name string) string { return filepath.Join(host.DataDir(), "runs", name) }

// Load returns the entry in dir. One that cannot be read has only its Dir.
func Load(dir string) Run {
	run, _ := files.ReadJSON[Run](filepath.Join(dir, runName))
	run.Dir = dir
	return run
}

// Add makes the entry for a container, under a name that starts with its id and
// that no other container has. An engine restarts a container under its old id,
// and asks to resume so that the log goes on.
func Add(run Run, name string, resume bool) error {
	run.Version, run.Created, run.Dir = version, time.Now().UTC(), Dir(name)
	stale := run.Dir
	if resume {
		stale = run.outcomePath()
	}
	err := os.RemoveAll(stale)
	if err == nil {
		err = os.MkdirAll(run.Dir, 0o700)
	}
	if err == nil {
		err = files.WriteJSON(filepath.Join(run.Dir, runName), run)
	}
	if err != nil {
		run.Tidy()
		return fmt.Errorf("make a place for the gate's log: %w\nhint: set XDG_DATA_HOME to a writable directory with free space", err)
	}
	return nil
}

// Tidy removes what was half written, and the entry itself if that was all of it.
// Its writers must be gone.
func (r Run) Tidy() {
	files.RemovePartial(r.Dir, runName, outcomeName)
	_ = syscall.Rmdir(r.Dir) // if it is empty
}

// GateLog returns the path of the gate's log.
func (r Run) GateLog() string { return filepath.Join(r.Dir, "gate.jsonl") }

func (r Run) outcomePath() string { return filepath.Join(r.Dir, outcomeName) }

// SetOutcome records why the container ended.
func (r Run) SetOutcome(o Outcome) error { return files.WriteJSON(r.outcomePath(), o) }

// Outcome returns what SetOutcome recorded.
func (r Run) Outcome() (Outcome, error) {
	o, err := files.ReadJSON[Outcome](r.outcomePath())
	if errors.Is(err, fs.ErrNotExist) {
		err = nil // it met no limit
	}
	return o, err
}

// Exists reports whether the container has not been deleted yet.
func (r Run) Exists() bool { return r.ID != "" && files.Exists(filepath.Join(r.Root, r.ID)) }

// list returns the entries whose id has a prefix, newest first.
func list(prefix string, dataDirs ...string) (runs []Run) {
	for _, data := range dataDirs {
		entries, _ := os.ReadDir(filepath.Join(data, "runs")) // none yet is no error
		for _, entry := range entries {
			if !strings.HasPrefix(entry.Name(), prefix) {
				continue
			}
			if run := Load(filepath.Join(data, "runs", entry.Name())); run.ID != "" && run.Version <= version && strings.HasPrefix(run.ID, prefix) {
				runs = append(runs, run)
			}
		}
	}
	slices.SortFunc(runs, func(a, b Run) int { return b.Created.Compare(a.Created) })
	return runs
}

// Find returns the run with an id, or the only one whose id starts with it.
func Find(id string) (Run, error) {
	runs := list(id, host.DataDirs()...)
	if i := slices.IndexFunc(runs, func(r Run) bool { return r.ID == id }); i >= 0 {
		return runs[i], nil
	}
	if len(runs) == 0 || id == "" {
		return Run{}, fmt.Errorf("no container %q is known\nhint: give its id or the start of it, as the user that ran it (root, for Docker and Kubernetes)", id)
	}
	if i := slices.IndexFunc(runs, func(r Run) bool { return r.ID != runs[0].ID }); i >= 0 {
		return Run{}, fmt.Errorf("%q is the start of both %s and %s\nhint: give more of the id", id, runs[0].ID, runs[i].ID)
	}
	return runs[0], nil
}

// Latest returns the newest run that was started from a directory.
func Latest(project string) (Run, error) {
	for _, run := range list("", host.DataDirs()...) {
		if run.Project == project {
			return run, nil
		}
	}
	return Run{}, fmt.Errorf("no sandbox has run in %s\nhint: give the id of a container", project)
}

// Images returns the digests of the images that containers still have.
func Images() (digests []string) {
	for _, run := range list("", host.DataDir()) {
		if run.Image != "" && run.Exists() {
			digests = append(digests, run.Image)
		}
	}
	return digests
}

// Prune forgets the oldest deleted containers beside r, once there are a tenth
// too many, so that most calls only count.
func (r Run) Prune() error {
	entries, err := os.ReadDir(filepath.Dir(r.Dir))
	if err != nil || len(entries) <= keep+keep/10 {
		return err
	}
	for _, entry := range entries {
		// A runtime was killed while it made this one.
		dir := filepath.Join(filepath.Dir(r.Dir), entry.Name())
		if info, _ := entry.Info(); info != nil && time.Since(info.ModTime()) > time.Hour && !files.Exists(filepath.Join(dir, runName)) {
			err = errors.Join(err, os.RemoveAll(dir))
		}
	}
	runs := list("", filepath.Dir(filepath.Dir(r.Dir)))
	for _, old := range runs[min(keep, len(runs)):] {
		if !old.Exists() {
			err = errors.Join(err, os.RemoveAll(old.Dir))
		}
	}
	return err
}
