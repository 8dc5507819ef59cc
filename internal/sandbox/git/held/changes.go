package held

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitdir"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/repo"
)

// Kind says how a change comes back.
type Kind int

// The kinds, in the order in which they come back.
const (
	// NewDir is the git directory of a new submodule or worktree.
	NewDir Kind = iota
	// State is a file of an unfinished merge, rebase or bisect.
	State
	// Ref is a ref, or HEAD.
	Ref
	// Stash is the list of stashes.
	Stash
	// Index is what is staged.
	Index
	// GoneDir is the git directory of a worktree that was removed. Its files must go first.
	GoneDir
	// Own is a file that only the project's sandboxes get, such as a hook.
	Own
)

// Change is something that the held repository has gained.
type Change struct {
	Kind  Kind
	Place repo.Place
	// Before and After are a ref's values, a configuration's texts, or else digests. One is empty where there is none.
	Before, After string
	// Conflict says that the host has changed it too.
	Conflict bool
	// CheckedOutIn is the work tree for which a branch conflicts, if the host has checked it out since.
	CheckedOutIn string
	// Contested are the paths in an index that both sides have staged.
	Contested []string

	// staged has the new entries of an index.
	staged map[string]gitdir.PathState
	// whole says that the host has not changed its index, and can take the sandbox's with all its flags.
	whole bool
}

// Changes returns what the sandbox has changed, and the host does not have yet.
// An index that must not reach the host is left out, with a notice.
func (r *Repository) Changes() (changes []Change, err error) {
	if r.base.Version == 0 {
		return nil, nil
	}
	digests, err := r.digests()
	if err != nil {
		return nil, err
	}
	diverged := map[string]bool{}
	for _, dir := range slices.Sorted(maps.Keys(r.base.Dirs)) {
		p := r.host.Locate(dir)
		if p.Name == "" && r.isGone(p.Dir) {
			changes = append(changes, Change{Kind: GoneDir, Place: p, Before: dir})
		}
		// A sandbox that has removed its repository has not asked to delete every branch.
		if p.Name != "" || !r.files.Has(path.Join(dir, gitdir.Head), unix.S_IFREG) || r.host.ReadOnly {
			diverged[dir] = true
			maps.DeleteFunc(digests, func(name, _ string) bool { return r.host.Locate(name).Dir.Path == dir })
			continue
		}
		refs, isDiverged, err := r.refChanges(p.Dir, changes)
		if err != nil {
			return nil, fmt.Errorf("read the sandbox's refs in %s: %w", r.host.Describe(dir), err)
		}
		changes, diverged[dir] = append(changes, refs...), isDiverged
	}
	for _, name := range changedKeys(r.base.Digests, digests) {
		p := r.host.Locate(name)
		if !r.files.Has(path.Join(p.Dir.Path, gitdir.Head), unix.S_IFREG) || r.base.Dirs[p.Dir.Path] == nil {
			continue
		}
		c := Change{Place: p, Before: r.base.Digests[name], After: digests[name], Conflict: diverged[p.Dir.Path]}
		if ok, err := r.describe(&c); err != nil {
			return nil, err
		} else if ok {
			changes = append(changes, c)
		}
	}
	dirs, err := r.host.Candidates(r.files)
	for _, dir := range dirs {
		if r.base.Dirs[dir] == nil && !slices.Contains(r.base.Dropped, dir) {
			changes = append(changes, Change{Kind: NewDir, Place: r.host.Locate(dir), After: dir})
		}
	}
	slices.SortStableFunc(changes, func(a, b Change) int { return int(a.Kind - b.Kind) })
	return changes, err
}

func (r *Repository) isGone(d repo.Dir) bool {
	return d.IsWorktree() && !r.host.IsForeign(d) && !r.host.ReadOnly && !r.files.Has(d.Path, unix.S_IFDIR) &&
		r.files.Has(path.Join(d.Common, gitdir.Head), unix.S_IFREG)
}

func changedKeys[V comparable](before, after map[string]V) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(keys)
	return slices.DeleteFunc(slices.Compact(keys), func(key string) bool { return before[key] == after[key] })
}

// refChanges also reports whether the two sides are on different commits that each chose.
func (r *Repository) refChanges(d repo.Dir, outer []Change) (changes []Change, diverged bool, err error) {
	before := r.base.Dirs[d.Path]
	after, err := readDir(r.files, d.Path)
	if err != nil {
		return nil, false, err
	}
	host, err := repo.ReadRefs(r.host.Host, d.Path)
	if err != nil {
		return nil, false, err
	}
	taken, err := r.checkedOutSince(d)
	if err != nil {
		return nil, false, err
	}
	for _, name := range changedKeys(before.Refs, after.Refs) {
		p, value := d.At(name), after.Refs[name]
		if _, bad := gitdir.CheckRef([]byte(value)); p.Class != gitdir.Checked || value != "" && bad != nil ||
			name == stash || slices.Contains(transient, name) || value == host[name] ||
			name == gitdir.Head && value == "" {
			continue
		}
		conflict := host[name] != before.Refs[name] || taken[name] != ""
		if conflict && strings.HasPrefix(name, "refs/remotes/") {
			continue // both have fetched, and the host's next fetch brings whatever it lacks
		}
		changes = append(changes, Change{
			Kind: Ref, Place: p, Before: before.Refs[name], After: value, Conflict: conflict, CheckedOutIn: taken[name],
		})
	}
	if !slices.Equal(before.Stash, after.Stash) {
		changes = append(changes, Change{
			Kind: Stash, Place: d.At(stash), Before: strings.Join(before.Stash, "\n"),
			After: strings.Join(after.Stash, "\n"),
		})
	}
	head := after.Refs[gitdir.Head]
	branch := path.Join(d.Common, strings.TrimPrefix(head, gitdir.Symbolic))
	diverged = host[gitdir.Head] != before.Refs[gitdir.Head] && host[gitdir.Head] != head ||
		slices.ContainsFunc(slices.Concat(outer, changes), func(c Change) bool {
			return c.Conflict && c.Place.Path == branch
		})
	return changes, diverged, nil
}

// checkedOutSince returns, by branch, the work trees in which the host has checked one out and the
// sandbox has not. To move such a branch would leave its work tree with the reverse of the change staged.
func (r *Repository) checkedOutSince(common repo.Dir) (map[string]string, error) {
	dirs, err := r.host.Dirs()
	taken := map[string]string{}
	for _, d := range dirs {
		head := repo.ReadRef(r.host.Host, d.Path, gitdir.Head)
		base := r.base.Dirs[d.Path]
		isKnown := base != nil && base.Refs[gitdir.Head] == head || repo.ReadRef(r.files, d.Path, gitdir.Head) == head
		if branch, isSymbolic := strings.CutPrefix(head, gitdir.Symbolic); isSymbolic && d.Common == common.Path && !isKnown {
			taken[branch] = cmp.Or(r.host.WorkTreeOf(d), r.host.Abs(d.Path))
		}
	}
	return taken, err
}

// describe fills in a change to a file, and reports whether it makes a difference.
func (r *Repository) describe(c *Change) (ok bool, err error) {
	p := c.Place
	switch {
	case p.IsKept():
		c.Kind, c.Conflict = Own, false
		if isConfig(p) {
			text, _ := r.files.ReadFile(p.Path) // then it has been removed
			c.Before, c.After = string(r.base.Configs[p.Path]), string(text)
		}
		return c.Before != c.After, nil
	case r.host.MayChange(p) != nil:
		return false, nil
	case p.Name == gitdir.Index:
		c.Kind = Index
		err := r.stagedChanges(c)
		if refusal := (*repo.Refusal)(nil); errors.As(err, &refusal) {
			r.host.Notify(refusal.Error())
			return false, nil
		}
		return len(c.staged) > 0 || c.whole && !r.sameStaged(r.readIndex, p), err
	}
	host, err := digest(r.host.Host, p.Path, false)
	c.Conflict = c.Conflict && p.Name != gitdir.Backlink // a worktree's files have moved, whatever it has checked out
	c.Kind, c.Conflict = State, c.Conflict || host != c.Before
	return host != c.After, err
}

// sameStaged reports whether an index has the entries and flags that the host's had at the start.
func (r *Repository) sameStaged(read func(name string) ([]byte, error), p repo.Place) bool {
	base, baseErr := r.top.ReadFile(path.Join(indexes, p.Path))
	other, otherErr := read(p.Path)
	if baseErr != nil || otherErr != nil {
		return safefs.IsAbsent(baseErr) && safefs.IsAbsent(otherErr)
	}
	a, ok := gitdir.Staged(base)
	b, _ := gitdir.Staged(other) // then it differs
	return ok && bytes.Equal(a, b)
}

// stagedChanges compares the indexes path by path, so that the host keeps what it has staged itself.
func (r *Repository) stagedChanges(c *Change) error {
	p := c.Place
	data, err := r.readIndex(p.Path)
	if err != nil {
		return repo.IfPresent(err)
	}
	index, err := r.host.ReadIndex(p, data)
	if err != nil {
		return err
	}
	base, baseErr := r.host.Entries(p.Dir, r.top, path.Join(indexes, p.Path))
	hosts, hostErr := r.host.Entries(p.Dir, r.host.Host, p.Path)
	if err := errors.Join(baseErr, hostErr); err != nil {
		return err
	}
	before, after, host := gitdir.ByPath(base), gitdir.ByPath(index.Entries), gitdir.ByPath(hosts)
	c.staged, c.whole = map[string]gitdir.PathState{}, r.sameStaged(r.host.Host.ReadFile, p)
	for _, name := range changedKeys(before, after) {
		merged, conflict := gitdir.MergeStaged(before[name], after[name], host[name])
		if merged != host[name] {
			c.staged[name] = merged
		}
		if conflict {
			c.Conflict, c.Contested = true, append(c.Contested, name)
		}
	}
	return nil
}

// Head returns the commit that the sandbox has checked out in a work tree, or "".
func (r *Repository) Head(workTree string) (commit string, d repo.Dir, err error) {
	for dir := range r.base.Dirs {
		if d = r.host.Locate(dir).Dir; r.host.WorkTreeOf(d) == workTree {
			commit, err = headOf(r.files, d)
			return commit, d, err
		}
	}
	return "", d, nil
}

func headOf(l repo.Layer, d repo.Dir) (string, error) {
	refs, err := repo.ReadRefs(l, d.Path)
	if err != nil {
		return "", err
	}
	branch, isSymbolic := strings.CutPrefix(refs[gitdir.Head], gitdir.Symbolic)
	if !isSymbolic {
		return branch, nil
	}
	refs, err = repo.ReadRefs(l, d.Common)
	if !gitdir.IsID(refs[branch]) {
		return "", err
	}
	return refs[branch], err
}
