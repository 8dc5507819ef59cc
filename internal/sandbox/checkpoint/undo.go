package checkpoint

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/patch"
)

// Undo is what it takes to put back the changes of one checkpoint.
type Undo struct {
	Of    *Checkpoint
	Edits []Edit
	Moves []Move
	Git   []GitChange
	// Conflicts have changed since, and Large could not be kept. Both are left alone, unless forced.
	Conflicts, Large []string
	// Committed are as others committed them or checked them out during the run. So they are left too.
	// Unsure were committed as well, and are not known to be as they were then.
	Committed, Unsure []string
	// Overlapping are the other runs that worked in the project at the same time.
	Overlapping []string
	// Denied could not be written.
	Denied []string
	// Lost was not in the checkpoint, and Left is new but out of its scope.
	Lost []string
	Left []Leftover
	// Pruned are the parts of a repository whose objects neither git nor a checkpoint has.
	Pruned []string

	store   *Store
	project *os.Root
	top     *os.File
	lock    *os.File
	force   bool
	// paths are those of all the changes, and whole says that none was passed over.
	paths []string
	whole bool
	// isDir has what was decided for each directory among the changes.
	isDir map[string]bool
	// newDirs go into the checkpoint of the undo, so that they are named again after a redo.
	newDirs []GitChange
	// size is what the checkpoint of the undo will hold.
	size int64
}

// ErrNoChange says that a checkpoint has no change, or none at the paths that were asked for.
var ErrNoChange = errors.New("there is nothing to undo")

// IsOfEarlierProject reports whether the project's directory was made after the checkpoint was taken.
func (c *Checkpoint) IsOfEarlierProject() bool { return files.Born(c.Project).After(c.Time) }

// PlanUndo decides what to put back at and below some absolute paths, or with none everywhere.
// It changes nothing in the project but to give git back pruned objects. The project stays locked until Close.
func PlanUndo(c *Checkpoint, paths []string, force bool) (_ *Undo, err error) {
	u := &Undo{Of: c, force: force, whole: len(paths) == 0, isDir: map[string]bool{".": true}}
	defer func() {
		if err != nil {
			u.Close()
		}
	}()
	if err := u.open(); err != nil {
		return nil, err
	}
	changes, err := u.store.changes(u.Of)
	if err != nil {
		return nil, err
	}
	git, err := readJSON[[]GitChange](u.store, u.Of.Git)
	if err != nil {
		return nil, err
	}
	for _, change := range changes {
		u.paths = append(u.paths, change.Path)
	}
	moves := findMoves(c.Project, c.Time, changes)
	changes, chosen, err := u.choose(changes, slices.Clone(git), paths)
	if err != nil {
		return nil, err
	}
	changes = u.leaveCommitted(changes, chosen, git)
	for _, change := range withoutMoved(changes, moves) {
		if err := u.plan(change); err != nil {
			return nil, fmt.Errorf("%s: %w", change.Path, err)
		}
	}
	for _, m := range moves {
		if slices.ContainsFunc(changes, m.covers) {
			u.planMove(m)
		}
	}
	if err := u.planGit(chosen); err != nil {
		return nil, err
	}
	u.planNewDirs(git)
	u.Overlapping = u.overlapping()
	return u, nil
}

func (u *Undo) overlapping() (names []string) {
	all, _ := loadAll(u.store.dir) // it costs only a notice
	for _, c := range all {
		hadBegun, hadEnded := c.Time.Before(u.Of.Ended), !c.IsRunning() && (c.Late || c.Ended.Before(u.Of.Time))
		if c.ID != u.Of.ID && c.For == ForRun && hadBegun && !hadEnded {
			names = append(names, c.Name)
		}
	}
	return names
}

func (u *Undo) open() (err error) {
	c := u.Of
	// A monitor may be just ending the run.
	for deadline := time.Now().Add(2 * time.Second); c.IsRunning(); time.Sleep(20 * time.Millisecond) {
		if again, err := load(storeDir(host.DataDir(), c.Project), c.ID); err != nil || !again.IsOpen() {
			break
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("the sandbox %s is still at work in this project\n"+
				"hint: end it first, or name an earlier run; aisb-runtime undo --list shows them", c.Name)
		}
	}
	if u.project, err = os.OpenRoot(c.Project); err != nil {
		return fmt.Errorf("%w\nhint: make the project's directory again", err)
	}
	if u.top, err = u.project.Open("."); err != nil {
		return err
	}
	if u.lock, err = Lock(c.Project); err != nil {
		return err
	}
	if u.store, err = Open(c.Project); err != nil {
		return err
	}
	if u.Of, err = load(u.store.dir, c.ID); errors.Is(err, os.ErrNotExist) {
		return ErrNoChange
	}
	if err == nil && u.Of.IsOpen() {
		_, err = u.store.finish(u.Of, true)
	}
	if err == nil && u.Of.Count == 0 {
		return ErrNoChange
	}
	return err
}

// Unlock lets others change the project. Do must not follow.
func (u *Undo) Unlock() { u.lock.Close() }

// Close lets go of the project and the store.
func (u *Undo) Close() {
	if u.store != nil {
		u.store.Close()
	}
	if u.project != nil {
		u.project.Close()
	}
	u.top.Close()
	u.lock.Close()
}

// choose returns the changes at and below the paths, and the directories that those need.
func (u *Undo) choose(changes []Change, git []GitChange, paths []string) ([]Change, []GitChange, error) {
	if len(paths) == 0 {
		return changes, git, nil
	}
	abs := func(c Change) string { return filepath.Join(u.Of.Project, c.Path) }
	for _, p := range paths {
		if !slices.ContainsFunc(changes, func(c Change) bool { return files.Within(abs(c), p) }) &&
			!slices.ContainsFunc(git, func(c GitChange) bool { return files.Within(c.path(), p) }) {
			return nil, nil, fmt.Errorf("%w at %s", ErrNoChange, p)
		}
	}
	changes = slices.DeleteFunc(changes, func(c Change) bool {
		return !slices.ContainsFunc(paths, func(p string) bool {
			wasDir := c.Before.Kind == Directory && c.After.Kind != Directory
			return files.Within(abs(c), p) || wasDir && files.Within(p, abs(c))
		})
	})
	return changes, slices.DeleteFunc(git, func(c GitChange) bool {
		return !files.WithinAny(c.path(), paths)
	}), nil
}

func (u *Undo) plan(c Change) error {
	now, err := u.stateAt(c.Path)
	if err != nil {
		return err
	}
	name, want := display(c.Path, c.Before), c.Before
	// A killed undo may have removed a directory to make way for a file.
	isHalfway := now.Kind == None && c.After.Kind == Directory && want.HasContent()
	// Only what is gone can be put back without knowing who did it.
	isRuns := now.is(c.After) && (!u.Of.Late || now.Kind == None) || isHalfway || now.Kind == None && c.After.Kind == Other
	switch {
	case now.is(want), now.Kind == Directory && want.Kind == Directory && c.After.Kind != Directory:
	case want.omitted != kept:
		u.Lost = append(u.Lost, name)
	case want.Kind == None && c.After.Kind == Directory && c.After.omitted != kept && now.Kind == Directory:
		u.leaveDirectory(c.Path)
	case !isRuns && !u.force, want.Kind != None && !u.hasDir(path.Dir(c.Path)):
		u.Conflicts = append(u.Conflicts, name)
	case now.HasContent() && now.Sum.IsZero() && !u.force:
		u.Large = append(u.Large, name)
	case want.HasContent() && !u.store.has(want.Sum, want.Size):
		u.Lost = append(u.Lost, name)
	default:
		content := func() (io.ReadCloser, error) { return u.store.Content(want.Sum) }
		u.Edits = append(u.Edits, Edit{Change: Change{c.Path, now, want}, Content: content})
		now = want
	}
	u.isDir[c.Path] = now.Kind == Directory
	return nil
}

// stateAt returns what a path holds now, with a digest if it could be kept.
func (u *Undo) stateAt(name string) (State, error) {
	now, err := lookAt(u.project, name)
	if err != nil || !now.HasContent() || now.Size > min(maxFile, maxTree-u.size) {
		return now, err
	}
	u.size += now.Size
	content, err := openContent(u.top, name, now.Kind)
	if safefs.IsAbsent(err) {
		return State{}, nil
	} else if err != nil {
		return now, err
	}
	defer content.Close()
	now.Sum, _, err = SumOf(io.LimitReader(content, now.Size))
	return now, err
}

// hasDir reports whether there will be a directory at a path. One that the user removed takes force.
func (u *Undo) hasDir(name string) bool {
	if isDir, known := u.isDir[name]; known {
		return isDir
	}
	now, err := lookAt(u.project, name)
	if u.force && err == nil && now.Kind != Directory && (now.Kind == None || now.Kind == Link) {
		if now, err = u.stateAt(name); err == nil && u.hasDir(path.Dir(name)) {
			dir := State{Kind: Directory, Mode: 0o755}
			u.Edits, now = append(u.Edits, Edit{Change: Change{name, now, dir}}), dir
		}
	}
	u.isDir[name] = now.Kind == Directory
	return u.isDir[name]
}

// Patch returns the edits to files.
func (u *Undo) Patch() (changes []patch.Change) {
	side := func(name string, s State, content func() (io.ReadCloser, error)) patch.File {
		if !s.HasContent() {
			return patch.File{}
		}
		return patch.File{Name: name, IsLink: s.Kind == Link, Mode: os.FileMode(s.Mode), Size: s.Size, Open: content}
	}
	for _, e := range u.Edits {
		present := func() (io.ReadCloser, error) { return openContent(u.top, e.Path, e.Before.Kind) }
		changes = append(changes, patch.Change{Old: side(e.Path, e.Before, present), New: side(e.Path, e.After, e.Content)})
	}
	return changes
}

// Do takes a checkpoint, and then puts everything back. It returns that checkpoint, or nil if there was nothing to do.
func (u *Undo) Do() (*Checkpoint, error) {
	RemoveStaged(u.Of.Project, u.paths)
	if len(u.Edits)+len(u.Moves)+len(u.Git) == 0 {
		return nil, nil
	}
	defer u.store.Tidy()
	c := New(ForUndo)
	c.Partial = true
	if _, err := u.store.Keep(c, slices.Concat(u.Edits, asEdits(u.Moves)), slices.Concat(u.Git, u.newDirs)); err != nil {
		return nil, fmt.Errorf("nothing was put back, since the undo could not take its own checkpoint: %w", err)
	}
	refused, err := Make(u.Of.Project, u.Edits)
	for _, r := range refused {
		if r.IsDenied() {
			u.Denied = append(u.Denied, r.Path)
		} else {
			u.Conflicts = append(u.Conflicts, display(r.Path, State{})+": "+r.Why.Error())
		}
	}
	u.Edits = without(u.Edits, refused)
	if err == nil {
		err = u.move()
	}
	if err == nil {
		err = u.restoreGit()
	}
	if err != nil {
		return c, fmt.Errorf("put back %w", err)
	}
	c.Partial = !u.whole || len(u.Conflicts)+len(u.Large)+len(u.Denied) > 0
	if !c.Partial {
		_ = u.store.save(c) // or else the next undo finds nothing left to do
	}
	return c, nil
}

func without(edits []Edit, refused []Refusal) []Edit {
	paths := map[string]bool{}
	for _, r := range refused {
		paths[r.Path] = true
	}
	return slices.DeleteFunc(edits, func(e Edit) bool { return paths[e.Path] })
}
