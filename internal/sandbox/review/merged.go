package review

import (
	"bytes"
	"io/fs"
	"path"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitdir"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/repo"
)

// gitlink is the mode of a submodule in a commit.
const gitlink = "160000"

// followMerge notices that the host has merged the commit which [Review.Branch] gave it.
// Both sides then start from that commit, and only what the sandbox did not commit is left.
// It returns the items, of which there may then be more.
func (r *Review) followMerge(items []*item) ([]*item, error) {
	if r.Branched == "" || r.lock == nil {
		return items, nil
	}
	err := r.inProjectsGit(func(h *heldRepository, d repo.Dir, commit string) error {
		if commit != r.Branched {
			return nil
		}
		if !h.host.Contains(d, gitdir.Head, commit) {
			var err error
			items, err = r.followSquash(h, d, items)
			return err
		}
		committed, err := h.Committed(d, commit)
		if err != nil {
			return err
		}
		if items, err = r.deleteGone(items); err != nil {
			return err
		}
		if err := r.rebase(h, d, items, committed); err != nil {
			return err
		}
		r.MergedCommit = commit
		if err := r.saveBase(); err != nil {
			return err
		}
		if err := r.save(); err != nil {
			return err
		}
		if err := h.host.AsOwner(func() error { return h.DropMerged(d, commit, committed) }); err != nil {
			return err
		}
		r.Branched, r.Gone = "", nil
		return r.save()
	})
	return items, err
}

// AwaitsMerge reports whether [Review.Branch] has given the host the commit that the sandbox is on.
func (r *Review) AwaitsMerge() (awaits bool) {
	_ = r.inProjectsGit(func(_ *heldRepository, _ repo.Dir, commit string) error { // then it is on none
		awaits = commit == r.Branched
		return nil
	})
	return awaits
}

// inProjectsGit calls f with the git directory of the project itself, and the commit that the sandbox is on.
func (r *Review) inProjectsGit(f func(h *heldRepository, d repo.Dir, commit string) error) error {
	if err := r.openHeld(); err != nil {
		return err
	}
	for _, h := range r.held {
		commit, d, err := h.Head(r.Project())
		if err != nil {
			return err
		}
		if commit != "" {
			return f(h, d, commit)
		}
	}
	return nil
}

// rebase gives the paths that were committed their committed state as the base.
func (r *Review) rebase(h *heldRepository, d repo.Dir, items []*item, committed []repo.Difference) error {
	byPath, emptied := map[string]repo.Difference{}, map[string]bool{}
	for _, c := range committed {
		byPath[c.Path] = c
		for dir := path.Dir(c.Path); dir != "." && c.After == ""; dir = path.Dir(dir) {
			emptied[dir] = true
		}
	}
	for _, it := range items {
		c, isCommitted := byPath[it.host.path]
		if !isCommitted && (!emptied[it.host.path] || it.host.Kind != "") || c.Mode == gitlink {
			continue
		}
		was, err := committedState(h, d, it, c)
		if err != nil {
			return err
		}
		r.base[files.Name{Path: it.abs}] = was
	}
	return nil
}

func committedState(h *heldRepository, d repo.Dir, it *item, c repo.Difference) (state, error) {
	if same, err := it.host.equals(it.layer); err != nil || same || c.After == "" && it.host.Kind == Directory {
		return it.host.state, err
	}
	if c.After == "" {
		return state{}, nil
	}
	content, err := h.host.Git(d, "", "cat-file", "blob", c.After)
	if err != nil {
		return state{}, err
	}
	sum, err := digest(bytes.NewReader(content), false)
	if c.Mode == "120000" {
		return state{Kind: Link, Sum: sum}, err
	}
	// Git keeps only whether a file is executable.
	mode := fs.FileMode(0o644)
	if c.Mode == "100755" {
		mode = 0o755
	}
	for _, f := range []*file{it.layer, it.host} {
		if f.Kind == File && f.Mode&0o100 == mode&0o100 {
			mode = f.Mode
		}
	}
	return state{Kind: File, Mode: mode, Size: int64(len(content)), Sum: sum}, err
}

// committed returns a file's content in the commit that the host has merged, if that is its base.
func (r *Review) committed(it *item, was state) (text []byte, ok bool) {
	if r.MergedCommit == "" {
		return nil, false
	}
	err := r.inProjectsGit(func(h *heldRepository, d repo.Dir, _ string) (err error) {
		text, err = h.host.Git(d, "", "cat-file", "blob", r.MergedCommit+":"+it.host.path)
		return err
	})
	if sum, _ := digest(bytes.NewReader(text), false); err != nil || sum != was.Sum { // it is in memory
		return nil, false
	}
	return text, true
}
