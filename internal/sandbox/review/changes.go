package review

import (
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/audit"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitdir"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/repo"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/project"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// Change is a path at which the sandbox left something other than the host has.
type Change struct {
	// Path is relative to the project.
	Path string `json:"path"`
	// Change is "added", "modified" or "deleted".
	Change string `json:"change"`
	Type   Kind   `json:"type"`
	// InGit says that it lies in a git directory.
	InGit bool `json:"inGit,omitempty"`
	// Conflict says that the host has changed it too, and Merged that it has, in a way that fits.
	Conflict bool `json:"conflict,omitempty"`
	Merged   bool `json:"merged,omitempty"`
	// Marked says that it is applied with conflict markers.
	Marked bool `json:"marked,omitempty"`
	// IgnoredIn is the ignored directory that it lies in. See [Review.MarkIgnored].
	IgnoredIn string `json:"ignoredIn,omitempty"`
	// Held says that it is applied only if it is named.
	Held bool `json:"held,omitempty"`
	// MayExecute says that the host may execute it unasked.
	MayExecute bool `json:"mayExecute,omitempty"`

	*item
	// result is what the host is to get, and marked what it could get of a conflict.
	result, marked *file
	// heldBy is the path above or at it for which it is held.
	heldBy string
	// git is set if it is a held repository's. trusted says that the host is to get a hook or a setting.
	git     *gitChange
	trusted bool
}

// Changes returns the changes, in order of their paths.
func (r *Review) Changes() ([]Change, error) {
	changes, _, err := r.compare()
	return changes, err
}

// compare also returns the items that make no difference.
func (r *Review) compare() (changes []Change, idle []*item, err error) {
	items, err := r.scan()
	if err == nil {
		err = r.updateBase(items)
	}
	if err == nil {
		items, err = r.followMerge(items)
		err = unlessFull(err)
	}
	if err != nil {
		return nil, nil, err
	}
	gitDirs, needed := r.gitDirs(items), map[string]bool{}
	for _, it := range slices.Backward(items) {
		was := r.base[files.Name{Path: it.abs}]
		same, err1 := it.host.equals(it.layer)
		untouched, err2 := it.layer.is(was)
		// A lock that a killed git left would only stop the host's.
		same = same || it.inGit && it.layer.Kind == File && strings.HasSuffix(it.abs, ".lock")
		// The host may have removed a directory that a change lies in.
		if same || untouched && (!needed[it.abs] || it.host.Kind == Directory) {
			idle = append(idle, it)
			needed[path.Dir(it.abs)] = needed[path.Dir(it.abs)] || needed[it.abs]
			continue
		}
		agrees, err3 := it.host.is(was)
		if err := errors.Join(err1, err2, err3); err != nil {
			return nil, nil, err
		}
		c := r.describe(it, gitDirs)
		// An apply that was interrupted may have removed one kind to make way for another.
		halfway := it.host.Kind == "" && was.Kind != unknown && (was.Kind == Directory) != (it.layer.Kind == Directory)
		if !agrees && !halfway {
			merged, clean, err := r.merge(it, was)
			switch {
			case err != nil:
				return nil, nil, fmt.Errorf("%s: %w", c.Path, err)
			case clean && merged.state == it.host.state: // the host has the sandbox's edits already
				idle = append(idle, it)
				continue
			case clean:
				c.Merged, c.result = true, merged
			default:
				c.Conflict, c.marked = true, merged
			}
		}
		changes, needed[path.Dir(it.abs)] = append(changes, c), true
	}
	gained, err := r.gitChanges()
	changes = append(changes, gained...)
	releasePointers(changes)
	slices.SortFunc(changes, func(a, b Change) int { return strings.Compare(a.abs, b.abs) })
	return changes, idle, err
}

func (r *Review) describe(it *item, gitDirs map[string]bool) Change {
	c := Change{Change: "modified", Type: it.layer.Kind, InGit: it.inGit, item: it, result: it.layer}
	c.Path, _ = filepath.Rel(r.Project(), it.abs) // both are absolute
	switch {
	case it.layer.Kind == "":
		c.Change, c.Type = "deleted", it.host.Kind
	case it.host.Kind == "":
		c.Change = "added"
	}
	c.MayExecute = c.Change != "deleted" && c.Type != Directory && project.MayExecute(c.Path)
	// A new directory runs nothing, and git knows no hook with a dot in its name.
	isSample := path.Base(path.Dir(it.abs)) == gitdir.Hooks && path.Ext(it.abs) == ".sample" && c.Type == File
	if c.Change != "added" || c.Type != Directory && !isSample {
		c.heldBy = r.heldBy(c, gitDirs)
	}
	c.Held = c.heldBy != ""
	return c
}

// gitDirs returns the directories in the layer that git could take for its own.
func (r *Review) gitDirs(items []*item) map[string]bool {
	inLayer, dirs := map[string]bool{}, map[string]bool{}
	for _, it := range items {
		inLayer[it.abs] = it.layer.Kind != ""
	}
	has := func(name string) bool { return inLayer[name] || files.Exists(name) }
	consider := func(dir string) {
		dirs[dir] = strings.EqualFold(path.Base(dir), ".git") ||
			has(dir+"/HEAD") && (has(dir+"/objects") || has(dir+"/"+gitdir.CommonDir))
	}
	for _, top := range r.Trees {
		consider(top)
	}
	for _, it := range items {
		if it.layer.Kind == Directory || it.host.Kind == Directory {
			consider(it.abs)
		}
	}
	return dirs
}

// heldBy returns the path for which a change is held back, or "".
func (r *Review) heldBy(c Change, gitDirs map[string]bool) string {
	if i := slices.IndexFunc(r.Protected, func(p string) bool { return files.Within(c.abs, p) }); i >= 0 {
		return r.Protected[i]
	}
	// A link, or a .git that is a file, can lead git to hooks anywhere.
	isPointer := strings.EqualFold(path.Base(c.abs), ".git") && c.layer.Kind == File
	if spec.Masked(r.Masks, c.Path) || isPointer || c.inGit && c.layer.Kind == Link || c.isForged() {
		return c.abs
	}
	// From the top down. In a git directory, a submodule may start at any depth.
	at, inGit := c.host.root.Name(), c.host.root.Name() != r.Project()
	for name := range strings.SplitSeq(c.host.path, "/") {
		isGitDir := gitDirs[at]
		inGit = inGit || strings.EqualFold(path.Base(at), ".git")
		if isGitDir && slices.Contains(dataDirs, name) && !strings.Contains(at, "/modules") {
			inGit = false // a branch may be called config
		}
		at = path.Join(at, name)
		if (isGitDir || inGit) && slices.Contains(decisive, strings.ToLower(name)) {
			return at
		}
	}
	return ""
}

// isForged reports whether a change gives a new repository an index or a ref that git would not have written.
func (c Change) isForged() bool {
	_, name, _ := strings.Cut(c.abs[max(strings.LastIndex(c.abs, "/.git/"), 0):], "/.git/")
	if c.layer.Kind != File || !c.layer.isIndex && gitdir.Classify(name) != gitdir.Checked {
		return false
	}
	var why string
	err := c.layer.read(func(content io.Reader) error {
		data, err := io.ReadAll(io.LimitReader(content, repo.MaxFile))
		why = audit.WhyForged(c.layer.isIndex, data)
		return err
	})
	return err != nil || why != ""
}

// dataDirs are the directories of git's in which no name has a meaning of its own.
var dataDirs = []string{"objects", "refs", "logs", "lfs", "rr-cache"}

// decisive are the names in a git directory that decide what git runs.
var decisive = []string{
	gitdir.Config, gitdir.WorktreeConfig, gitdir.CommonDir, gitdir.Hooks,
	"git-rebase-todo", "strategy", "opts",
}

// Count returns "1 change" or "N changes".
func Count(n int) string {
	if n == 1 {
		return "1 change"
	}
	return strconv.Itoa(n) + " changes"
}

// Select returns the changes at or below the absolute paths, or with none all.
// Those that are held come apart, unless a path names them.
func Select(changes []Change, paths []string) (chosen, held []Change, err error) {
	for _, p := range paths {
		if !slices.ContainsFunc(changes, func(c Change) bool { return files.Within(c.abs, p) }) {
			return nil, nil, errors.New("the review has no change at " + p + "\n" +
				"hint: aisb-runtime review diff --stat lists them")
		}
	}
	// A ref or an index without its objects would break the repository.
	needObjects := slices.ContainsFunc(changes, func(c Change) bool {
		return c.InGit && c.git == nil && !c.Held && files.WithinAny(c.abs, paths)
	})
	for _, c := range changes {
		within := func(p string) bool { return files.Within(c.abs, p) }
		names := func(p string) bool { return within(p) && files.Within(p, c.heldBy) }
		// A file needs the directories above it.
		above := func(p string) bool {
			return c.layer.Kind == Directory && c.host.Kind != Directory && files.Within(p, c.abs)
		}
		switch {
		case needObjects && c.isNewObject():
			chosen = append(chosen, c)
		case len(paths) > 0 && !slices.ContainsFunc(paths, within) && !slices.ContainsFunc(paths, above):
		case c.Held && !slices.ContainsFunc(paths, names):
			held = append(held, c)
		default:
			c.trusted = c.StaysInside() && slices.ContainsFunc(paths, func(p string) bool {
				return within(p) && (p == c.abs || path.Base(p) == gitdir.Hooks && path.Dir(c.abs) == p)
			})
			chosen = append(chosen, c)
		}
	}
	return chosen, held, nil
}
