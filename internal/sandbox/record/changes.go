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
// A sparse file counts at its length, all of which must be hashed.
const minBudget = spec.GiB

// budget is how many bytes a record still has room for.
type budget int64

// stamp differs once a file has changed.
type stamp struct {
	Mode          fs.FileMode
	Size, Changed int64
	// These are set in an image with many users.
	Owner    spec.User `json:",omitzero"`
	HasOwner bool      `json:",omitempty"`
}

func stampOf(info fs.FileInfo) stamp {
	if info.IsDir() {
		return stamp{Mode: info.Mode()}
	}
	return stamp{Mode: info.Mode(), Size: info.Size(), Changed: safefs.Changed(info)}
}

type stamps map[files.Name]stamp

// survey returns the stamp of each path, and the directories that it could not read.
func survey(root *os.Root, skip []string) (found stamps, unread []string) {
	found = stamps{}
	err := safefs.Walk(root, func(e safefs.Entry) error {
		if spec.Masked(skip, e.Path) {
			return fs.SkipDir
		}
		if info, err := e.Dir.Lstat(e.Name); err != nil || e.Err != nil {
			unread = append(unread, e.Path)
		} else {
			found[files.Name{Path: e.Path}] = stampOf(info)
		}
		return nil
	})
	if err != nil {
		unread = append(unread, ".")
	}
	return found, unread
}

func (d Draft) addChanges(m *Manifest, workspace *os.Root, skip []string, room *budget) error {
	before, err := files.ReadJSON[stamps](d.beforePath())
	if errors.Is(err, fs.ErrNotExist) {
		return nil // a bundle has no workspace, and an image's may lie in its layer
	} else if err != nil {
		return err
	}
	if workspace == nil {
		m.Incomplete = append(m.Incomplete,
			"the changes are unknown: the processes that held the workspace were killed")
		return nil
	}
	after, unread := survey(workspace, skip)
	for _, dir := range unread {
		m.Incomplete = append(m.Incomplete, unreadNote(dir))
	}
	k := keeper{from: workspace, stamps: after, room: room, manifest: m}
	m.Changes, err = k.keep(compare(before, after, unread), d.content(changesName), "", "")
	return err
}

func unreadNote(dir string) string {
	return "the changes in " + dir + " are unknown: it cannot be read"
}

// keeper copies changed files into a record.
type keeper struct {
	from     *os.Root
	stamps   stamps
	room     *budget
	manifest *Manifest
}

// keep copies files into the new directory dir. It returns their changes, whose paths lose one prefix and gain another.
func (k keeper) keep(changes []Change, dir, oldPrefix, newPrefix string) ([]Change, error) {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, err
	}
	copies, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer copies.Close()
	kept := []Change{}
	for _, c := range changes {
		name := strings.TrimPrefix(c.Path, oldPrefix)
		err := k.keepOne(&c, copies, name)
		c.Path = newPrefix + name
		if err != nil {
			c.Omitted = err.Error()
			k.manifest.Incomplete = append(k.manifest.Incomplete, c.Path+" has no copy")
		}
		kept = append(kept, c)
	}
	return kept, nil
}

func (k keeper) keepOne(c *Change, copies *os.Root, name string) error {
	switch size := k.stamps[files.Name{Path: c.Path}].Size; {
	case c.Change == "deleted":
	case c.Type == "link":
		return safefs.In(k.from, c.Path, func(dir *os.Root, base string) (err error) {
			c.Target, err = dir.Readlink(base)
			return err
		})
	case c.Type == "file" && budget(size) > *k.room:
		return errors.New("the record's room for files is used up")
	case c.Type == "file":
		*k.room -= budget(size)
		return copyFile(k.from, copies, c.Path, name, size)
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
		if now.HasOwner {
			c.Owner = fmt.Sprintf("%d:%d", now.Owner.UID, now.Owner.GID)
		}
		switch {
		case !is && slices.ContainsFunc(unread, func(dir string) bool { return dir == "." || files.Within(name, dir) }):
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

func copyFile(from, to *os.Root, name, copyName string, size int64) error {
	return safefs.In(from, name, func(dir *os.Root, base string) error {
		src, _, err := safefs.Open(dir, base)
		if err != nil {
			return err
		}
		defer src.Close()
		if err := to.MkdirAll(path.Dir(copyName), 0o700); err != nil {
			return err
		}
		dst, err := to.OpenFile(copyName, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		if err = errors.Join(safefs.CopyContent(dst, src, size, io.Discard), dst.Close()); err != nil {
			_ = to.Remove(copyName) // it was just made
		}
		return err
	})
}
