package checkpoint

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/bytejson"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/repo"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
)

// What a checkpoint was taken for.
const (
	ForRun   = "run"
	ForUndo  = "undo"
	ForApply = "apply"
	// forReview only keeps what a review's changes start from. There is nothing to undo.
	forReview = "review"
)

// Checkpoint is the record of one run, undo or apply.
type Checkpoint struct {
	Version int `json:"version"`
	// ID is the run's, and Name is what the user calls it.
	ID      string    `json:"id"`
	Name    string    `json:"name"`
	For     string    `json:"for"`
	Project string    `json:"project"`
	Time    time.Time `json:"time"`

	// Until the run's end is known, Tree has the project and Repositories what git had.
	Tree         Sum      `json:"tree,omitzero"`
	Repositories Sum      `json:"repositories,omitzero"`
	Masks        []string `json:"masks,omitempty"`
	// Review is the directory of the review for whose life the tree is kept.
	Review string `json:"review,omitempty"`

	// From then on, Changes has those to files and Git the others. Count is their number.
	Changes Sum `json:"changes,omitzero"`
	Git     Sum `json:"git,omitzero"`
	Count   int `json:"count,omitempty"`
	// Packs have the objects that the changes in Git need.
	Packs []Pack `json:"packs,omitempty"`
	// Ended is when the end of a run was looked at.
	Ended time.Time `json:"ended,omitzero"`
	// Others has what others, such as the user, committed or checked out during the run.
	Others []HeadMove `json:"others,omitempty"`
	// Late says that nobody saw the run end, so the changes may include later ones.
	Late bool `json:"late,omitempty"`
	// Partial is for an undo that has not put back all that it could.
	Partial bool `json:"partial,omitempty"`

	// top is Tree, in the process that took it.
	top *entry
	// logged are the repositories for which the run has a log of its writes.
	logged []string
}

// IsOpen reports whether the end of the run has yet to be looked at.
func (c *Checkpoint) IsOpen() bool { return c.Changes.IsZero() }

// IsRunning reports whether the run goes on.
func (c *Checkpoint) IsRunning() bool {
	return c.IsOpen() && (&store.Run{Dir: filepath.Join(host.DataDir(), "runs", c.ID)}).IsInUse()
}

func recordName(id string) string { return "records/" + id }

// save puts a checkpoint on the disk. A power cut leaves either that or the record that it replaces.
func (s *Store) save(c *Checkpoint) error {
	if err := s.commit(); err != nil {
		return err
	}
	err := safefs.Replace(s.root, recordName(c.ID), func(f *os.File) error {
		if err := bytejson.Encode(f, c, ""); err != nil {
			return err
		}
		return errors.Join(f.Sync(), files.Sync(s.dir+"/objects"))
	})
	if err != nil {
		return err
	}
	return files.Sync(s.dir + "/records")
}

// saveNew is save for the start of a run. If the store had all of the project already, the start does
// not wait for the disk: the record goes there while the container is made.
func (s *Store) saveNew(c *Checkpoint) error {
	if len(s.pending) > 0 {
		return s.save(c)
	}
	if err := writeJSON(s, recordName(c.ID), c); err != nil {
		return err
	}
	paths := []string{filepath.Join(s.dir, recordName(c.ID)), s.dir + "/records", s.dir + "/objects"}
	go func() { _ = files.Sync(paths...) }() // a short run may have removed its record by then
	return nil
}

func (s *Store) remove(id string) error {
	_ = s.root.Remove(logName(id)) // most have none
	if err := s.root.Remove(recordName(id)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func load(dir, id string) (*Checkpoint, error) {
	c, err := files.ReadJSON[Checkpoint](filepath.Join(dir, recordName(id)))
	if err == nil && c.Version != version {
		err = fmt.Errorf("%s: %w", filepath.Join(dir, recordName(id)), errVersion)
	}
	return &c, err
}

func recordIDs(dir string) (ids []string) {
	entries, _ := os.ReadDir(dir + "/records") // then there are none
	for _, e := range entries {
		ids = append(ids, e.Name())
	}
	return ids
}

// loadAll returns the records in a store, the latest first. It passes over those that a crash has cut
// short. With an error the list may lack some, and then nothing must be removed for being unused.
func loadAll(dir string) (all []*Checkpoint, err error) {
	entries, err := os.ReadDir(dir + "/records")
	if safefs.IsAbsent(err) {
		return nil, nil
	}
	for _, e := range entries {
		c, loadErr := load(dir, e.Name())
		_, isUnread := errors.AsType[*fs.PathError](loadErr)
		switch {
		case loadErr == nil && c.ID == e.Name():
			all = append(all, c)
		case errors.Is(loadErr, errVersion), isUnread && !errors.Is(loadErr, fs.ErrNotExist):
			err = loadErr
		}
	}
	slices.SortFunc(all, func(a, b *Checkpoint) int { return b.Time.Compare(a.Time) })
	return all, err
}

func undoable(dir string) ([]*Checkpoint, error) {
	all, err := loadAll(dir)
	return slices.DeleteFunc(all, func(c *Checkpoint) bool { return c.For == forReview }), err
}

// List returns the checkpoints of the projects that hold a directory, the latest first.
func List(dir string) (list []*Checkpoint, err error) {
	for ; filepath.IsAbs(dir) && dir != "/"; dir = filepath.Dir(dir) {
		own, ownErr := undoable(storeDir(host.DataDir(), dir))
		list, err = append(list, own...), errors.Join(err, ownErr)
	}
	slices.SortStableFunc(list, func(a, b *Checkpoint) int { return b.Time.Compare(a.Time) })
	return list, err
}

// Find returns the latest checkpoint with a name or an id, or nil. Projects may use the
// same names, so within one that has had a run, only an id finds that of another.
func Find(dir, name string) *Checkpoint {
	own, _ := List(dir) // what cannot be read is not found
	if i := slices.IndexFunc(own, func(c *Checkpoint) bool { return c.Name == name || c.ID == name }); i >= 0 {
		return own[i]
	}
	isInProject := false
	for ; filepath.IsAbs(dir) && dir != "/"; dir = filepath.Dir(dir) {
		isInProject = isInProject || files.Exists(storeDir(host.DataDir(), dir))
	}
	var found *Checkpoint
	stores, _ := os.ReadDir(storesDir(host.DataDir())) // there may be none
	for _, e := range stores {
		others, _ := undoable(filepath.Join(storesDir(host.DataDir()), e.Name()))
		for _, c := range others {
			if (c.ID == name || c.Name == name && !isInProject) && (found == nil || c.Time.After(found.Time)) {
				found = c
			}
		}
	}
	return found
}

func (s *Store) top(c *Checkpoint) (*entry, error) {
	if c.top == nil {
		entries, err := s.readEntries(c.Tree)
		if err != nil || len(entries) == 0 {
			return nil, errors.Join(err, errDamaged)
		}
		c.top = &entries[0]
	}
	return c.top, nil
}

// finish looks at what the run has changed, and keeps only that. If it is nothing, the checkpoint goes.
func (s *Store) finish(c *Checkpoint, late bool) (changes []Change, err error) {
	before, err := s.top(c)
	if err != nil {
		return nil, err
	}
	after, err := s.look(before, c.Masks)
	if err != nil {
		return nil, err
	}
	if changes, err = s.compare(nil, ".", before, after); err != nil {
		return nil, err
	}
	writes, err := repo.ReadWrites(filepath.Join(s.dir, logName(c.ID)))
	if err != nil {
		return changes, err
	}
	repositories, err := readJSON[[]repository](s, c.Repositories)
	if err != nil && len(writes) > 0 {
		return changes, err
	}
	git, err := s.gitChanges(c, repositories, writes)
	if err != nil {
		return changes, err
	}
	if len(changes)+len(git) == 0 {
		*c = Checkpoint{ID: c.ID, Name: c.Name, Project: c.Project}
		return nil, s.remove(c.ID)
	}
	ended := Checkpoint{ID: c.ID, Name: c.Name, For: c.For, Time: c.Time, Ended: time.Now().UTC(), Late: late}
	for _, start := range repositories {
		ended.Others = append(ended.Others, othersMoves(start, writes)...)
	}
	if err := s.record(&ended, changes, git); err != nil {
		return changes, err
	}
	*c = ended
	_ = s.root.Remove(logName(c.ID)) // it may have none
	return changes, nil
}

// record writes a checkpoint that has its changes.
func (s *Store) record(c *Checkpoint, changes []Change, git []GitChange) (err error) {
	c.Version, c.Project, c.Count = version, s.Project, len(changes)+len(git)
	if c.Changes, err = s.putChanges(changes); err != nil {
		return err
	}
	if len(git) > 0 {
		if c.Git, err = putJSON(s, git); err != nil {
			return err
		}
		c.Packs = s.putPacks(git)
	}
	return s.save(c)
}

// Base is a project as it was when a run of a review began.
type Base struct {
	*Store
	top *entry
}

// OpenBase opens the tree that was kept for a run.
func OpenBase(project, run string) (*Base, error) {
	c, err := load(storeDir(host.DataDir(), project), run)
	if err != nil {
		return nil, err
	}
	b := &Base{}
	if b.Store, err = Open(project); err != nil {
		return nil, err
	}
	if b.top, err = b.Store.top(c); err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

// At returns what a path held, if that is known. A file that was not kept has no digest.
func (b *Base) At(path string) (state State, known bool) {
	at := b.top
	for name := range strings.SplitSeq(path, "/") {
		entries, err := b.list(at)
		if err != nil || at.Kind == Directory && at.omitted != kept {
			return State{}, false
		}
		at = find(entries, name)
	}
	return at.State, true
}
