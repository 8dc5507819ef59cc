package review

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitconfig"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitdir"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/held"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/repo"
)

// Git is what a review knows of the project's repositories. The sandbox has a held one in place of each.
type Git struct {
	Context      repo.Context      `json:"context"`
	Repositories []repo.Repository `json:"repositories,omitempty"`
}

// heldRepository is one of those, open.
type heldRepository struct {
	*held.Repository
	host *repo.Tree
	top  repo.Layer
}

// gitChange is the part of a [Change] that a held repository has.
type gitChange struct {
	held.Change
	in *heldRepository
}

// isGitChange reports whether a change comes from a held repository, and not from the layer.
func isGitChange(c Change) bool { return c.git != nil }

// isWorktreeRemoval reports whether a change must wait for the worktree's files to go.
func isWorktreeRemoval(c Change) bool { return isGitChange(c) && c.git.Kind == held.GoneDir }

// releasePointers lets a .git file be applied that leads to a worktree's or a submodule's
// git directory which a held repository brings, since that is checked.
func releasePointers(changes []Change) {
	checked := map[string]bool{}
	for _, c := range changes {
		if isGitChange(c) && c.git.Kind == held.NewDir {
			checked[c.abs] = true
		} else if isGitChange(c) && c.git.Place.Name == gitdir.Backlink {
			checked[filepath.Dir(c.abs)] = true
		}
	}
	for i, c := range changes {
		if len(checked) == 0 || c.heldBy != c.abs || filepath.Base(c.abs) != ".git" || c.Change != "added" ||
			c.Type != File {
			continue
		}
		text, _, _ := c.layer.side(c.Path).Text() // then it leads nowhere
		dir, ok := strings.CutPrefix(strings.TrimSuffix(string(text), "\n"), "gitdir: ")
		target := filepath.Clean(gitconfig.Expand(dir, "~", filepath.Dir(c.abs)))
		if ok && dir == filepath.Clean(dir) && checked[target] {
			changes[i].Held, changes[i].heldBy = false, ""
		}
	}
}

// heldName goes by the path, so that a review survives a copy of the project being put in its place.
func heldName(r repo.Repository) string {
	return fmt.Sprintf("git-%.8x", sha256.Sum256([]byte(r.Path)))
}

// HeldDir returns the directory that a sandbox mounts over one of the project's repositories.
func (r *Review) HeldDir(repository repo.Repository) string {
	return filepath.Join(filepath.Dir(r.Layer(0)), heldName(repository), held.Files)
}

// HasHeld reports whether a run on the review gets held repositories. In one of version 1 the layer has git's files.
func (r *Review) HasHeld() bool { return r.Version != 1 }

// openHeld opens the repositories that the host still has.
func (r *Review) openHeld() error {
	if r.Git == nil || r.held != nil {
		return nil
	}
	c := r.Git.Context
	c.Program = repo.FindProgram(c.Project)
	c.Notify = repo.Limit(func(notice string) { r.Notices = append(r.Notices, notice) })
	c.Audit = func(string) error { return nil } // what the sandbox has of a new repository is held back by itself
	for _, repository := range r.Git.Repositories {
		top, err := r.layers.Open(heldName(repository))
		if err == nil {
			err = r.addHeld(&c, repository, repo.LayerOf(top))
		}
		if repo.IfPresent(err) != nil {
			return err
		}
	}
	return nil
}

func (r *Review) addHeld(c *repo.Context, repository repo.Repository, top repo.Layer) (err error) {
	h := &heldRepository{top: top}
	if repository.ID, err = repo.Identify(unix.AT_FDCWD, repository.Path); err == nil {
		h.host, err = repo.Open(c, repository)
	}
	if err != nil {
		top.Close()
		return err
	}
	if h.Repository, err = held.Open(h.host, top); err != nil {
		top.Close()
		h.host.Close()
		return err
	}
	r.held = append(r.held, h)
	return nil
}

func (r *Review) closeHeld() {
	for _, h := range r.held {
		h.Close()
		h.host.Close()
		h.top.Close()
	}
	r.held = nil
}

func (r *Review) eachHeld(f func(*heldRepository) error) error {
	if err := r.openHeld(); err != nil {
		return err
	}
	for _, h := range r.held {
		if err := h.host.AsOwner(func() error { return f(h) }); err != nil {
			return err
		}
	}
	return nil
}

// addGit notes a run's repositories beside those of earlier runs.
func (r *Review) addGit(run *Git) {
	earlier := r.Git
	r.Git = new(*run)
	if earlier == nil {
		return
	}
	for _, old := range earlier.Repositories {
		if !slices.ContainsFunc(run.Repositories, func(now repo.Repository) bool { return now.Path == old.Path }) {
			r.Git.Repositories = append(slices.Clip(r.Git.Repositories), old)
		}
	}
}

// prepareHeld makes the held repositories, or brings them up to date.
func (r *Review) prepareHeld() error {
	if r.Git == nil {
		return nil
	}
	for _, repository := range r.Git.Repositories {
		top, err := r.Git.Context.MakeLayer(filepath.Dir(r.HeldDir(repository)))
		if err != nil {
			return err
		}
		top.Close()
	}
	return r.eachHeld(func(h *heldRepository) error { return h.CatchUp() })
}

// gitChanges returns what the held repositories have gained, under the names of git's files.
func (r *Review) gitChanges() (changes []Change, err error) {
	err = r.eachHeld(func(h *heldRepository) error {
		gained, err := h.Changes()
		for _, g := range gained {
			before, after := h.Texts(g)
			it := &item{abs: h.Path(g), inGit: true, host: inMemory(before), layer: inMemory(after)}
			c := Change{Change: "modified", Type: File, InGit: true, Conflict: g.Conflict, item: it, result: it.layer}
			c.Path, _ = filepath.Rel(r.Project(), it.abs) // both are absolute
			if before == nil {
				c.Change = "added"
			} else if after == nil {
				c.Change = "deleted"
			}
			c.git = &gitChange{g, h}
			changes = append(changes, c)
		}
		return err
	})
	return changes, err
}

func inMemory(text []byte) *file {
	if text == nil {
		return &file{}
	}
	return &file{state: state{Kind: File, Mode: 0o644, Size: int64(len(text))}, data: text}
}

// gained returns those of some changes that are a held repository's.
func (h *heldRepository) gained(changes []Change) (gained []held.Change) {
	for _, c := range changes {
		if c.git != nil && c.git.in == h {
			gained = append(gained, c.git.Change)
		}
	}
	slices.SortStableFunc(gained, func(a, b held.Change) int { return int(a.Kind - b.Kind) })
	return gained
}

// returnGit gives the host those of the chosen changes that are git's.
func (r *Review) returnGit(chosen []Change) error {
	return r.eachHeld(func(h *heldRepository) error {
		gained := h.gained(chosen)
		if len(chosen) == 0 || h.host.ReadOnly || !h.IsMade() {
			return nil
		}
		if err := h.host.Recover(); err != nil { // after an apply that was killed
			return err
		}
		for _, c := range chosen {
			if c.git != nil && c.git.in == h && c.trusted {
				if err := h.Trust(c.git.Change); err != nil {
					return err
				}
			}
		}
		return h.Return(gained)
	})
}

// added returns the settings and git directories that the host has been given.
func (r *Review) added() (writes []repo.Write) {
	for _, h := range r.held {
		writes = append(writes, h.host.Added...)
	}
	return writes
}

// dropGit discards those of the changes that are git's.
func (r *Review) dropGit(changes []Change) error {
	return r.eachHeld(func(h *heldRepository) error {
		if gained := h.gained(changes); len(gained) > 0 {
			return h.Drop(gained)
		}
		return nil
	})
}

// StaysInside reports whether a change is to a hook or a setting that only the project's sandboxes will get.
func (c Change) StaysInside() bool { return c.git != nil && c.git.IsDecisive() && !c.trusted }

// DescribeRef says what a change does to a ref.
func (c Change) DescribeRef() string {
	if c.git == nil || c.git.Kind != held.Ref || c.Change == "deleted" {
		return "is " + c.Change
	}
	if branch, ok := strings.CutPrefix(c.git.After, gitdir.Symbolic); ok {
		return "switches to " + branch
	}
	return fmt.Sprintf("is %s, to be %.12s", c.Change, c.git.After)
}

// Commits lists the commits that a change would bring, the latest first.
func (c Change) Commits() ([]string, error) {
	if c.git == nil {
		return nil, nil
	}
	return c.git.in.Commits(c.git.Change)
}

// SwitchedFrom returns the branch or commit that the host was on, if a change conflicts because the host has left that.
func (c Change) SwitchedFrom() string {
	if c.git == nil {
		return ""
	}
	return c.git.in.Switched(c.git.Change)
}

// CheckedOutIn returns the work tree in which the host has since checked out a branch that the sandbox changed, or "".
func (c Change) CheckedOutIn() string {
	if c.git == nil {
		return ""
	}
	return c.git.CheckedOutIn
}

// Contested returns the paths that both sides have staged, for a conflict in an index.
func (c Change) Contested() []string {
	if c.git == nil {
		return nil
	}
	return c.git.Contested
}

// WorkTree returns where the repository of such a change has its files.
func (c Change) WorkTree() string { return c.git.in.host.WorkTreeOf(c.git.Place.Dir) }

// errNoCommit is for a sandbox whose HEAD names none.
var errNoCommit = errors.New("the sandbox's HEAD names no commit\nhint: commit in another --review run first")

// branchHeld is [Review.Branch] for held repositories.
func (r *Review) branchHeld(name string) error {
	found := errNoCommit
	err := r.eachHeld(func(h *heldRepository) error {
		commit, d, err := h.Head(r.Project())
		if commit != "" {
			found = h.Branch(d, "refs/heads/"+name, commit)
			if !h.host.Contains(d, gitdir.Head, commit) { // or else there is nothing to merge
				r.Branched = commit
			}
		}
		return err
	})
	if err := errors.Join(err, found); err != nil {
		return err
	}
	if err := r.noteGone(); err != nil {
		return err
	}
	r.makeRoom()
	return r.save()
}
