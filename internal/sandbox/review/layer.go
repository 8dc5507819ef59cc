package review

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

// prune takes out of the layer what makes no difference, where a later run would
// see it in place of the host's newer file. It removes a review with no change.
func (r *Review) prune() ([]Change, error) {
	changes, idle, err := r.compare()
	if err != nil {
		return nil, err
	}
	if len(changes) == 0 {
		return nil, r.Remove()
	}
	r.drop(idle)
	return changes, unlessFull(r.saveBase())
}

func (r *Review) drop(idle []*item) {
	for _, it := range idle { // children come first
		if same, _ := it.host.equals(it.layer); same { // compare has read both
			r.base[files.Name{Path: it.abs}] = it.host.state
		}
		if it.layer.info != nil && !it.opaque && it.exposeHost() == nil {
			_ = it.layer.root.Remove(it.layer.path) // a directory may still hold a change
		}
	}
}

// Discard drops the changes at or below the absolute paths, and returns those that remain.
func (r *Review) Discard(paths []string) ([]Change, error) {
	r.makeRoom()
	changes, items, err := r.compare()
	if err != nil {
		return nil, err
	}
	chosen, _, err := Select(changes, paths)
	if err != nil {
		return nil, err
	}
	if err := r.dropGit(chosen); err != nil {
		return nil, err
	}
	for _, c := range slices.DeleteFunc(changes, isGitChange) {
		items = append(items, c.item)
	}
	for _, it := range items {
		if !slices.Contains(paths, it.abs) {
			continue
		}
		err := it.exposeHost()
		if err == nil {
			err = it.layer.root.RemoveAll(it.layer.path)
		}
		if err != nil {
			return nil, fmt.Errorf("discard %s: %w", it.layer.path, err)
		}
	}
	return r.prune()
}

// exposeHost lets the host's file show once the layer has none at the item's path.
// Each directory above that hides all of the host's comes to hide it name by name.
func (it *item) exposeHost() error {
	if !it.belowOpaque || it.host.Kind == "" {
		return nil
	}
	dir := "."
	for name := range strings.SplitSeq(path.Dir(it.layer.path), "/") {
		dir = path.Join(dir, name)
		if err := it.marks.hideByName(it.host.root, it.layer.root, dir); err != nil {
			return err
		}
	}
	return nil
}

func (m marks) hideByName(host, upper *os.Root, dir string) error {
	theirs, err := safefs.Sub(host, dir)
	if err != nil {
		return err
	}
	defer theirs.Close()
	if err := m.undelete(theirs, upper, dir); err != nil {
		return err
	}
	ours, err := upper.Open(dir + "/.")
	if err != nil {
		return err
	}
	defer ours.Close()
	if !m.isOpaque(ours) {
		return nil
	}
	entries, err := safefs.List(theirs)
	for _, entry := range entries {
		made := unix.Mknodat(int(ours.Fd()), entry.Name(), unix.S_IFCHR, 0)
		if info, _ := upper.Lstat(dir + "/" + entry.Name()); info != nil && info.IsDir() {
			made = m.makeOpaque(upper, dir+"/"+entry.Name())
		}
		if !errors.Is(made, unix.EEXIST) {
			err = cmp.Or(err, made)
		}
	}
	if err != nil {
		return err
	}
	return m.remove(ours, "opaque")
}

// undelete turns the mark of a deleted directory into an empty directory.
func (m marks) undelete(theirs, upper *os.Root, dir string) error {
	info, err := upper.Lstat(dir)
	if err != nil || info.IsDir() {
		return err
	}
	if info.Mode()&fs.ModeCharDevice == 0 {
		return fmt.Errorf("the sandbox has put a file in the place of %s\nhint: discard that", dir)
	}
	original, err1 := theirs.Stat(".")
	top, err2 := upper.Stat(".")
	if err := cmp.Or(err1, err2); err != nil {
		return err
	}
	if err := upper.Remove(dir); err != nil {
		return err
	}
	if err := upper.Mkdir(dir, 0o700); err != nil {
		return err
	}
	if err := m.makeOpaque(upper, dir); err != nil {
		return err
	}
	if err := upper.Lchown(dir, int(safefs.Stat(top).Uid), int(safefs.Stat(top).Gid)); err != nil {
		return err
	}
	return upper.Chmod(dir, original.Mode().Perm())
}
