package store

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/bytejson"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

// A journal is a stack of JSON lines: the run, then an entry for each resource.
// A released resource is cut off its end, which works on a full disk too. A last
// line with no newline is one whose resource was never prepared.
type entry[T any] struct {
	Kind  string `json:"kind"`
	State T      `json:"state"`
}

func (r *Run) journalPath() string { return filepath.Join(r.DataDir(), "journals", r.ID()) }

// HasJournal reports whether the run has a journal.
func (r *Run) HasJournal() bool { return files.Exists(r.journalPath()) }

func (r *Run) createJournal(header []byte) (err error) {
	if err := os.MkdirAll(filepath.Dir(r.journalPath()), 0o700); err != nil {
		return err
	}
	r.journal, err = os.OpenFile(r.journalPath(), os.O_RDWR|os.O_APPEND|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	r.acquires = true
	if err := r.markInUse(); err != nil {
		return err
	}
	_, err = r.journal.Write(header)
	return err
}

// markInUse takes a lock of another kind than [Run.Lock] does, which lasts while this process has the journal open.
func (r *Run) markInUse() error {
	err := unix.FcntlFlock(r.journal.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_RDLCK})
	return os.NewSyscallError("fcntl", err)
}

// IsInUse reports whether a process has the run's journal open. Its container may
// be out of our sight, as in another mount namespace.
func (r *Run) IsInUse() bool {
	journal, err := os.Open(r.journalPath())
	if err != nil {
		return false
	}
	defer journal.Close()
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	return unix.FcntlFlock(journal.Fd(), unix.F_OFD_GETLK, &lock) != nil || lock.Type != unix.F_UNLCK
}

// wholeLines splits a journal. Each line keeps its newline.
func wholeLines(data []byte) [][]byte {
	return slices.Collect(bytes.Lines(data[:bytes.LastIndexByte(data, '\n')+1]))
}

func (r *Run) readJournal() ([][]byte, error) {
	if r.journal == nil {
		return nil, nil
	}
	data, err := io.ReadAll(io.NewSectionReader(r.journal, 0, math.MaxInt64))
	return wholeLines(data), err
}

// Open is [Load] for a run that may be unfinished. It believes the journal,
// since a user may clear the history while a run goes on.
func Open(dir string) *Run {
	r := &Run{Dir: dir}
	data, _ := os.ReadFile(r.journalPath()) // Resume reports why it cannot be read
	if lines := wholeLines(data); len(lines) == 0 || bytejson.Unmarshal(lines[0], r) != nil {
		return Load(dir)
	}
	return r
}

// Acquire writes a resource to the journal, and then prepares it.
func (r *Run) Acquire(ctx context.Context, resource Resource) error {
	line, err := bytejson.Marshal(entry[Resource]{resource.Kind(), resource})
	if err != nil {
		return err
	}
	if _, err := r.journal.Write(append(line, '\n')); err != nil {
		return err
	}
	r.resources = append(r.resources, resource)
	return resource.Prepare(ctx, r)
}

// Resume reads the resources of a run that another process began.
func (r *Run) Resume(kinds Kinds) error {
	if r.journal != nil {
		return nil
	}
	journal, err := os.OpenFile(r.journalPath(), os.O_RDWR, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	r.journal = journal
	if err := r.markInUse(); err != nil {
		return err
	}
	if err := r.decode(kinds); err != nil {
		r.Close()
		return fmt.Errorf("read the journal %s: %w\n"+
			"hint: use the release that wrote it, or remove it and what it lists", r.journalPath(), err)
	}
	return nil
}

func (r *Run) decode(kinds Kinds) error {
	if r.Version > version {
		return fmt.Errorf("it has version %d, and this release reads %d", r.Version, version)
	}
	lines, err := r.readJournal()
	if err != nil || len(lines) == 0 {
		return err
	}
	for _, line := range lines[1:] {
		resource, err := kinds.decode(line)
		if err != nil {
			return err
		}
		r.resources = append(r.resources, resource)
	}
	return nil
}

func (k Kinds) decode(line []byte) (Resource, error) {
	var named entry[json.RawMessage]
	if err := json.Unmarshal(line, &named); err != nil {
		return nil, err
	}
	for _, kind := range k {
		if kind.New().Kind() == named.Kind {
			return kind.decode(named.State)
		}
	}
	return nil, fmt.Errorf("it lists a resource of the unknown kind %q", named.Kind)
}

// Assume gives resources to a run that has no journal to list them.
func (r *Run) Assume(resources ...Resource) { r.resources = resources }

// Resources returns those that were acquired or read, in order.
func (r *Run) Resources() []Resource { return r.resources }

// HasEnded reports whether the journal lists nothing that [Run.End] would release.
func (r *Run) HasEnded() bool {
	return len(r.resources) == 0 || isLasting(r.resources[len(r.resources)-1])
}

func isLasting(resource Resource) bool {
	_, lasting := resource.(Lasting)
	return lasting
}

// Lock keeps other processes from ending the run, until this one has or unlocks it.
// With [unix.LOCK_NB] among its flags, it does not wait.
func (r *Run) Lock(flags int) error {
	if r.journal == nil {
		return nil
	}
	return files.Flock(r.journal, unix.LOCK_EX|flags)
}

// Unlock undoes Lock.
func (r *Run) Unlock() {
	if r.journal != nil {
		_ = files.Flock(r.journal, unix.LOCK_UN) // it cannot fail on an open file
	}
}

// End releases the resources of a run whose processes are gone, but for the [Lasting] ones.
func (r *Run) End(o Outcome) error { return r.release(o, false) }

// Remove releases all resources of a run whose container is gone. Only the history stays.
func (r *Run) Remove(o Outcome) error {
	if err := r.release(o, true); err != nil {
		return err
	}
	r.tidy()
	return os.RemoveAll(r.journalPath())
}

// release is the one loop by which any process ends a run. A failure does not
// stop it, but that resource and the earlier ones stay in the journal for another try.
func (r *Run) release(o Outcome, lastingToo bool) error {
	if err := r.Lock(0); err != nil {
		return err
	}
	defer r.Unlock()
	lines, err := r.readJournal()
	if err != nil {
		return err
	}
	// Skip what another process has released, unless it has a part in this one too, such as a lock.
	if len(lines) > 0 && !r.acquires {
		r.resources = r.resources[:min(len(r.resources), len(lines)-1)]
	}
	for i, resource := range slices.Backward(r.resources) {
		if isLasting(resource) && !lastingToo {
			break
		}
		err = errors.Join(err, resource.Release(r, o))
		if err != nil {
			continue
		}
		r.resources = r.resources[:i]
		if kept := i + 1; kept < len(lines) {
			err = r.journal.Truncate(int64(len(bytes.Join(lines[:kept], nil))))
		}
	}
	return err
}

// Close closes this process's files of the run. It changes nothing.
func (r *Run) Close() {
	r.ClosePassed()
	r.journal.Close()
	r.journal, r.resources = nil, nil
}
