package checkpoint

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
)

// Edit is a change to make in a tree, if its path still holds what Before says.
type Edit struct {
	Change
	// Content opens what a new file holds, or where a new link leads.
	Content func() (io.ReadCloser, error)
	// Last has the file written after the others.
	Last bool
}

// turn orders the writes. Files are written in the order in which they were made, since
// make would take a stale output for current if it were newer than its source.
func (e Edit) turn() int64 {
	switch {
	case e.After.Kind == Directory:
		return math.MinInt64
	case e.Last:
		return math.MaxInt64
	case e.After.changed == 0: // a merge has just made it
		return math.MaxInt64 - 1
	}
	return e.After.changed
}

// Refusal is an edit that was not made: another program has changed its path, or else it is denied.
type Refusal struct {
	Path string
	Why  error
}

// IsDenied reports whether the user has no permission for the edit.
func (r Refusal) IsDenied() bool { return errors.Is(r.Why, fs.ErrPermission) }

// New returns a checkpoint for an undo or an apply.
func New(purpose string) *Checkpoint {
	id := purpose + "-" + strings.ToLower(rand.Text()[:8])
	return &Checkpoint{ID: id, Name: id, For: purpose, Time: time.Now().UTC()}
}

// Keep takes a checkpoint of what some edits will replace, and puts it on the disk.
// It returns the paths that are too large for that. The project must be locked.
func (s *Store) Keep(c *Checkpoint, edits []Edit, git []GitChange) (missed []string, err error) {
	project, err := os.OpenRoot(s.Project)
	if err != nil {
		return nil, err
	}
	defer project.Close()
	var changes []Change
	room := maxTree
	for _, e := range edits {
		before := &e.Before
		if before.HasContent() && (before.Sum.IsZero() || before.Size > min(maxFile, room)) {
			before.omitted, missed = tooLarge, append(missed, e.Path)
		} else if before.HasContent() {
			room -= before.Size
			if err := s.keepFile(project, e.Path, *before); err != nil {
				return nil, fmt.Errorf("keep %s: %w", e.Path, err)
			}
		}
		changes = append(changes, e.Change)
	}
	slices.SortStableFunc(changes, func(a, b Change) int { return comparePaths(a.Path, b.Path) })
	return missed, s.record(c, changes, git)
}

// comparePaths puts a directory before what is in it, and the top before all.
func comparePaths(a, b string) int {
	if a == "." || b == "." {
		return int(bit(b == ".")) - int(bit(a == "."))
	}
	return strings.Compare(a, b)
}

// keepFile does nothing about a file that has changed again, since its edit will not be made.
func (s *Store) keepFile(project *os.Root, name string, want State) error {
	if s.has(want.Sum, want.Size) {
		return nil
	}
	top, err := project.Open(".")
	if err != nil {
		return err
	}
	defer top.Close()
	content, err := openContent(top, name, want.Kind)
	if safefs.IsAbsent(err) {
		return nil
	} else if err != nil {
		return err
	}
	defer content.Close()
	_, _, err = s.put(content, want.Size)
	return err
}

// Make makes edits in a tree, and puts them on the disk. Parents must come first.
// Each is one step, so after a kill the rest can be made. The project must be locked.
func Make(tree string, edits []Edit) (refused []Refusal, err error) {
	if len(edits) == 0 {
		return nil, nil
	}
	root, err := os.OpenRoot(tree)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	top, err := root.Open(".")
	if err != nil {
		return nil, err
	}
	defer top.Close()
	info, err := top.Stat()
	if err != nil {
		return nil, err
	}
	anyDenied, unwritten := false, map[Sum]bool{}
	for _, e := range order(edits) {
		if anyDenied && e.After.Kind == None && e.Before.HasContent() && unwritten[e.Before.Sum] {
			refused = append(refused, Refusal{e.Path, fs.ErrPermission}) // it was moved here, and has not got back
			continue
		}
		err := safefs.In(root, e.Path, func(dir *os.Root, name string) error { return e.make(dir, name, info) })
		unwritten[e.After.Sum] = unwritten[e.After.Sum] || err != nil
		switch {
		case errors.Is(err, fs.ErrPermission):
			anyDenied = true
			refused = append(refused, Refusal{e.Path, err})
		case errors.Is(err, safefs.ErrChanged):
			refused = append(refused, Refusal{e.Path, err})
		case safefs.IsAbsent(err):
			refused = append(refused, Refusal{e.Path, safefs.ErrChanged})
		case err != nil:
			return refused, fmt.Errorf("%s: %w", e.Path, err)
		}
	}
	return refused, os.NewSyscallError("syncfs", unix.Syncfs(int(top.Fd())))
}

// order puts deletions last, so that a kill leaves too much and not too little.
// But those that make way for a file come first.
func order(edits []Edit) []Edit {
	var early, writes, late []Edit
	replaced := map[string]bool{}
	for _, e := range edits {
		switch {
		case e.After.Kind != None:
			writes = append(writes, e)
			replaced[e.Path] = e.Before.Kind == Directory && e.After.Kind != Directory
		case replaced[path.Dir(e.Path)]:
			early = append(early, e)
			replaced[e.Path] = true
		default:
			late = append(late, e)
		}
	}
	slices.SortStableFunc(writes, func(a, b Edit) int { return cmp.Compare(a.turn(), b.turn()) })
	slices.Reverse(early)
	slices.Reverse(late)
	return slices.Concat(early, writes, late)
}

// RemoveStaged removes what a killed [Make] may have left beside some paths. The project must be locked.
func RemoveStaged(tree string, paths []string) {
	root, err := os.OpenRoot(tree)
	if err != nil {
		return
	}
	defer root.Close()
	seen := map[string]bool{}
	for _, name := range paths {
		if dir := path.Dir(name); !seen[dir] {
			seen[dir] = true
			_ = safefs.In(root, path.Join(dir, safefs.Staged), (*os.Root).Remove) // seldom there
		}
	}
}

func (e Edit) make(dir *os.Root, name string, top fs.FileInfo) error {
	if e.After.Kind != None && (e.Before.Kind != Directory || e.After.Kind != Directory) {
		// The slow part comes before the check.
		if err := e.stage(dir, name, top); err != nil {
			_ = dir.Remove(safefs.Staged) // it may never have been made
			return err
		}
	}
	held, err := hold(dir, name, e.Before)
	if err != nil {
		_ = dir.Remove(safefs.Staged) // see above
		return err
	}
	defer held.Close()
	switch {
	case e.After.Kind == None && e.Before.Kind == Directory:
		if err := held.Remove(); !errors.Is(err, safefs.ErrChanged) { // what is still in it stays
			return err
		}
		return nil
	case e.After.Kind == None:
		return held.Remove()
	case e.After.Kind == Directory && e.Before.Kind == Directory:
		return finishDir(dir, name, e.After.Mode, nil)
	}
	return held.Replace()
}

// hold returns [safefs.ErrChanged] unless a name holds what it should.
func hold(dir *os.Root, name string, want State) (*safefs.Held, error) {
	held, err := safefs.Hold(dir, name)
	if err != nil {
		return nil, err
	}
	now := StateOf(held.Info)
	if now.HasContent() && now.resembles(want) && !want.Sum.IsZero() {
		var content io.Reader
		if content, err = held.Content(); err == nil {
			now.Sum, _, err = SumOf(content)
		}
	}
	if err == nil && !now.is(want) && (now.Kind != Other || want.Kind != Other) {
		err = safefs.ErrChanged
	}
	if err != nil {
		held.Close()
		return nil, err
	}
	return held, nil
}

// stage makes the new file. What root makes belongs to the owner of top, as in a run.
func (e Edit) stage(dir *os.Root, name string, top fs.FileInfo) error {
	if err := dir.RemoveAll(safefs.Staged); err != nil {
		return err
	}
	if e.After.Kind == Directory {
		if err := dir.Mkdir(safefs.Staged, 0o700); err != nil {
			return err
		}
		return finishDir(dir, safefs.Staged, e.After.Mode, top)
	}
	content, err := e.Content()
	if err != nil {
		return err
	}
	defer content.Close()
	if e.After.Kind == Link {
		var target strings.Builder
		if err := e.copy(&target, content); err != nil {
			return err
		}
		if err := dir.Symlink(target.String(), safefs.Staged); err != nil || os.Geteuid() != 0 {
			return err
		}
		return dir.Lchown(safefs.Staged, int(safefs.Stat(top).Uid), int(safefs.Stat(top).Gid))
	}
	f, err := dir.OpenFile(safefs.Staged, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err = e.copy(f, content); err == nil {
		err = setAccess(f, fs.FileMode(e.After.Mode), top)
	}
	if err == nil && e.Before.Kind == File {
		err = inheritAccess(dir, name, f, fs.FileMode(e.After.Mode))
	}
	err = errors.Join(err, f.Close())
	// The kernel's own clock may give many files the same time.
	_ = dir.Chtimes(safefs.Staged, time.Time{}, time.Now()) // not every file system lets us
	return err
}

// inheritAccess keeps the group and the access list of a file that is replaced. Without them its mode could admit others.
func inheritAccess(dir *os.Root, name string, f *os.File, mode fs.FileMode) error {
	old, _, err := safefs.Open(dir, name)
	if err != nil {
		return nil //nolint:nilerr // the check that follows refuses the edit
	}
	defer old.Close()
	_, err = safefs.CopyAccess(old, f, mode)
	return err
}

func (e Edit) copy(to io.Writer, content io.Reader) error {
	sum, _, err := SumOf(io.TeeReader(content, to))
	if err == nil && sum != e.After.Sum {
		return errDamaged
	}
	return err
}

// finishDir keeps the set-group-id bit that a directory has.
func finishDir(parent *os.Root, name string, mode uint32, owner fs.FileInfo) error {
	dir, err := safefs.Sub(parent, name)
	if err != nil {
		return err
	}
	defer dir.Close()
	f, err := dir.Open(".")
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	return setAccess(f, info.Mode()&^fs.ModePerm|fs.FileMode(mode), owner)
}

func setAccess(f *os.File, mode fs.FileMode, owner fs.FileInfo) error {
	if owner != nil && os.Geteuid() == 0 {
		if err := f.Chown(int(safefs.Stat(owner).Uid), int(safefs.Stat(owner).Gid)); err != nil {
			return err
		}
	}
	return f.Chmod(mode)
}
