package review

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitdir"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/repo"
)

// A file that the sandbox makes, commits and deletes leaves no trace in the layer.
// Once a merge has given it to the host, the layer must be told that it is deleted.

// noteGone finds such files, and the directories that went with them, in the commit that the host is to merge.
func (r *Review) noteGone() error {
	upper, err := r.openUpper(0)
	if err != nil {
		return err
	}
	defer upper.Close()
	isGone := func(name string) bool {
		_, hostErr := os.Lstat(path.Join(r.Project(), name))
		info, err := upper.Lstat(name)
		return safefs.IsAbsent(hostErr) && (safefs.IsAbsent(err) || err == nil && info.Mode()&fs.ModeCharDevice != 0)
	}
	return r.inProjectsGit(func(h *heldRepository, d repo.Dir, commit string) error {
		if h.host.Contains(d, gitdir.Head, commit) { // then what was noted before the merge holds
			return nil
		}
		committed, err := h.Committed(d, commit)
		r.Gone = nil
		for _, c := range committed {
			for name := c.Path; c.Before == "" && c.Mode != gitlink && name != "." && isGone(name); name = path.Dir(name) {
				r.Gone = append(r.Gone, name)
			}
		}
		r.Gone = union(r.Gone, nil)
		return err
	})
}

// deleteGone marks them as deleted in the layer, unless a later run has been there, and lists the items again.
func (r *Review) deleteGone(items []*item) ([]*item, error) {
	if len(r.Gone) == 0 {
		return items, nil
	}
	upper, err := r.openUpper(0)
	if err != nil {
		return items, err
	}
	defer upper.Close()
	host, err := os.OpenRoot(r.Project())
	if err != nil {
		return items, err
	}
	defer host.Close()
	for _, name := range r.Gone { // parents come first
		if !r.hasOnlyGone(host, name) {
			continue
		}
		// The layer may have something there, or above it.
		if err := whiteOut(host, upper, name); err != nil && !errors.Is(err, fs.ErrExist) && !safefs.IsAbsent(err) {
			return items, err
		}
	}
	items, err = r.scan()
	for _, it := range items {
		if it.host.Kind == Directory && r.isGone(it.host.path) { // git has no state of a directory to rebase on
			r.base[files.Name{Path: it.abs}] = it.host.state
		}
	}
	return items, err
}

// followSquash is for a host that has got those files by commits of its own.
func (r *Review) followSquash(h *heldRepository, d repo.Dir, items []*item) ([]*item, error) {
	if len(r.Gone) == 0 {
		return items, nil
	}
	isGone := func(c repo.Difference) bool { return r.isGone(c.Path) }
	lacking, err := h.host.Differences(d, gitdir.Head, r.Branched)
	if err != nil || slices.ContainsFunc(lacking, isGone) {
		return items, nil //nolint:nilerr // the host's branch may have no commit yet
	}
	committed, err := h.Committed(d, r.Branched)
	if err != nil {
		return items, err
	}
	if items, err = r.deleteGone(items); err != nil {
		return items, err
	}
	committed = slices.DeleteFunc(committed, func(c repo.Difference) bool { return !isGone(c) })
	if err := r.rebase(h, d, items, committed); err != nil {
		return items, err
	}
	if err := r.saveBase(); err != nil {
		return items, err
	}
	r.Gone = nil
	return items, r.save()
}

func (r *Review) isGone(name string) bool {
	_, found := slices.BinarySearch(r.Gone, name)
	return found
}

// hasOnlyGone reports whether the host has a path, with nothing of its own below it.
func (r *Review) hasOnlyGone(host *os.Root, name string) bool {
	info, err := host.Lstat(name)
	if err != nil || !info.IsDir() {
		return err == nil
	}
	return fs.WalkDir(host.FS(), name, func(below string, _ fs.DirEntry, err error) error {
		if err == nil && !r.isGone(below) {
			return fs.ErrExist
		}
		return err
	}) == nil
}

// whiteOut marks a path as deleted in a layer.
func whiteOut(host, upper *os.Root, name string) error {
	if err := copyDirs(host, upper, path.Dir(name)); err != nil {
		return err
	}
	return safefs.In(upper, name, func(dir *os.Root, base string) error {
		f, err := dir.Open(".")
		if err != nil {
			return err
		}
		defer f.Close()
		return unix.Mknodat(int(f.Fd()), base, unix.S_IFCHR, 0)
	})
}

// copyDirs gives a layer a directory of the host's and those above it, empty, where it has nothing.
func copyDirs(host, upper *os.Root, name string) error {
	if name == "." {
		return nil
	}
	if err := copyDirs(host, upper, path.Dir(name)); err != nil {
		return err
	}
	s := scanner{host: host, upper: upper}
	info, err := host.Lstat(name)
	if err == nil && info.IsDir() {
		err = s.copyUp(name, newFile(host, name, info, false))
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}
