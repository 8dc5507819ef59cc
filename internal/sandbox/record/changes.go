package record

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// minBudget bounds the copies of changed files, unless the run's disk is larger.
// A sparse file costs the sandbox nothing, and would cost the record its size.
const minBudget = spec.GiB

// stamp differs once a file has changed.
type stamp struct {
	Mode          fs.FileMode
	Size, Changed int64
}

type stamps map[files.Name]stamp

// survey returns the stamp of each path, and the directories that it could not read.
func survey(root *os.Root, skip []string) (found stamps, unread []string) {
	found = stamps{}
	err := safefs.Walk(root, func(e safefs.Entry) error {
		if spec.Masked(skip, e.Path) {
			return fs.SkipDir
		}
		switch info, err := e.Dir.Lstat(e.Name); {
		case err != nil || e.Err != nil:
			unread = append(unread, e.Path)
		case info.IsDir():
			found[files.Name{Path: e.Path}] = stamp{Mode: info.Mode()}
		default:
			found[files.Name{Path: e.Path}] = stamp{info.Mode(), info.Size(), safefs.Changed(info)}
		}
		return nil
	})
	if err != nil {
		unread = append(unread, ".")
	}
	return found, unread
}

func (d Draft) addChanges(m *Manifest, workspace *os.Root, skip []string) error {
	before, err := files.ReadJSON[stamps](d.beforePath())
	if errors.Is(err, fs.ErrNotExist) {
		return nil // a bundle has no workspace
	} else if err != nil {
		return err
	}
	if workspace == nil {
		m.Incomplete = append(m.Incomplete,
			"the changes are unknown: the processes that held the workspace were killed")
		return nil
	}
	if err := os.Mkdir(d.content(changesName), 0o700); err != nil {
		return err
	}
	copies, err := os.OpenRoot(d.content(changesName))
	if err != nil {
		return err
	}
	defer copies.Close()
	after, unread := survey(workspace, skip)
	for _, dir := range unread {
		m.Incomplete = append(m.Incomplete, "the changes in "+dir+" are unknown: it cannot be read")
	}
	budget := int64(max(minBudget, m.Policy.Limits.Disk))
	for _, c := range compare(before, after, unread) {
		switch size := after[files.Name{Path: c.Path}].Size; {
		case c.Change == "deleted":
		case c.Type == "link":
			err = safefs.In(workspace, c.Path, func(dir *os.Root, name string) (err error) {
				c.Target, err = dir.Readlink(name)
				return err
			})
		case c.Type == "file" && size > budget:
			err = errors.New("the record's room for files is used up")
		case c.Type == "file":
			budget, err = budget-size, copyFile(workspace, copies, c.Path, size)
		}
		if err != nil {
			c.Omitted, err = err.Error(), nil
			m.Incomplete = append(m.Incomplete, c.Path+" has no copy")
		}
		m.Changes = append(m.Changes, c)
	}
	return nil
}

func compare(before, after stamps, unread []string) (changes []Change) {
	all := maps.Clone(after)
	maps.Copy(all, before)
	byPath := func(a, b files.Name) int { return strings.Compare(a.Path, b.Path) }
	for _, key := range slices.SortedFunc(maps.Keys(all), byPath) {
		name := key.Path
		old, was := before[key]
		now, is := after[key]
		c := Change{Path: name, Change: "modified", Type: typeOf(now.Mode), Mode: fmt.Sprintf("%04o", now.Mode.Perm())}
		switch {
		case !is && (slices.Contains(unread, ".") || spec.Masked(unread, name)):
		case !is:
			changes = append(changes, Change{Path: name, Change: "deleted", Type: typeOf(old.Mode)})
		case !was:
			c.Change = "added"
			changes = append(changes, c)
		case old != now:
			changes = append(changes, c)
		}
	}
	return changes
}

func typeOf(mode fs.FileMode) string {
	switch mode.Type() {
	case 0:
		return "file"
	case fs.ModeDir:
		return "directory"
	case fs.ModeSymlink:
		return "link"
	}
	return "other"
}

func copyFile(from, to *os.Root, name string, size int64) error {
	return safefs.In(from, name, func(dir *os.Root, base string) error {
		src, _, err := safefs.Open(dir, base)
		if err != nil {
			return err
		}
		defer src.Close()
		if err := to.MkdirAll(path.Dir(name), 0o700); err != nil {
			return err
		}
		dst, err := to.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		_, err = io.CopyN(dst, src, size)
		if err = errors.Join(err, dst.Close()); err != nil {
			_ = to.Remove(name) // it was just made
		}
		return err
	})
}
