package review

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
)

// An overlay renames a directory by noting where it came from, and goes on showing the host's files from
// there. A scan lists those as borrowed. Once the sandbox has ended they are copied into the layer, or apply,
// which deletes the old paths, would delete the only copy.

// sourceOf returns the host's directory whose files show in one of the layer's, if that has another path.
func (s *scanner) sourceOf(name string, dir *os.File) string {
	parent, redirect := path.Dir(name), s.marks.redirect(dir)
	above, isBelowRenamed := s.sources[parent]
	switch {
	case s.marks.isOpaque(dir):
		return ""
	case strings.HasPrefix(redirect, "/"):
		return redirect[1:]
	case isBelowRenamed && redirect == "":
		return path.Join(above, path.Base(name))
	case isBelowRenamed:
		return path.Join(above, redirect)
	case redirect != "":
		return path.Join(parent, redirect)
	}
	return ""
}

// borrow adds below dir what the host has in source, but for the sorted names in own. It returns all of dir's names.
func (s *scanner) borrow(dir, source string, own []string) ([]string, error) {
	from, err := safefs.Sub(s.host, source)
	if safefs.IsAbsent(err) {
		return own, nil
	} else if err != nil {
		return nil, err
	}
	defer from.Close()
	entries, err := safefs.List(from)
	if err != nil {
		return nil, err
	}
	names := slices.Clone(own)
	for _, entry := range entries {
		if _, isOwn := slices.BinarySearch(own, entry.Name()); isOwn {
			continue
		}
		info, err := from.Lstat(entry.Name())
		if err != nil {
			return nil, err
		}
		if err := s.borrowOne(dir+"/"+entry.Name(), source+"/"+entry.Name(), info); err != nil {
			return nil, err
		}
		names = append(names, entry.Name())
	}
	slices.Sort(names)
	return names, nil
}

func (s *scanner) borrowOne(name, source string, info fs.FileInfo) error {
	it, err := s.add(name, info)
	if err != nil {
		return err
	}
	it.layer.root, it.layer.path = s.host, source
	s.borrowed = append(s.borrowed, it)
	var names []string
	if info.IsDir() {
		it.opaque, s.opaque[name] = true, true
		if names, err = s.borrow(name, source, nil); err != nil {
			return err
		}
	}
	if it.host.Kind != Directory {
		return nil
	}
	return s.addDeleted(name, names)
}

// completeRenames makes the layer independent of the host's old paths. The
// overlay shows the same after each step, so it can be interrupted and repeated.
func (s *scanner) completeRenames() error {
	for _, it := range s.borrowed {
		if err := s.copyUp(it.host.path, it.layer); err != nil {
			return fmt.Errorf("keep %s, which the sandbox moved to %s: %w", it.layer.path, it.host.path, err)
		}
	}
	for _, it := range slices.Backward(s.items) { // a child's old name is relative to its parent's
		if _, isRenamed := s.sources[it.host.path]; isRenamed {
			if err := s.detach(it.host.path); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *scanner) copyUp(name string, from *file) error {
	like, err := s.ownerOf(from.info)
	if err != nil {
		return err
	}
	return safefs.In(s.upper, name, func(dir *os.Root, base string) error {
		switch from.Kind {
		case File:
			if err := safefs.Replace(dir, base, func(f *os.File) error { return from.copyTo(f, like) }); err != nil {
				return err
			}
			return dir.Chtimes(base, from.info.ModTime(), from.info.ModTime())
		case Link:
			target, err := from.root.Readlink(from.path)
			if err != nil {
				return err
			}
			if err := dir.Symlink(target, base); err != nil {
				return err
			}
		case Directory:
			if err := dir.Mkdir(base, 0o700); err != nil {
				return err
			}
			if err := dir.Chmod(base, from.Mode); err != nil {
				return err
			}
		default:
			return nil
		}
		return dir.Lchown(base, int(safefs.Stat(like).Uid), int(safefs.Stat(like).Gid))
	})
}

// ownerOf returns a file whose owner a copy gets. What was not the sandbox's own does not become so.
func (s *scanner) ownerOf(info fs.FileInfo) (fs.FileInfo, error) {
	project, err := s.host.Stat(".")
	if err != nil || safefs.Stat(info).Uid != safefs.Stat(project).Uid {
		return info, err
	}
	return s.upper.Stat(".")
}

// detach makes a renamed directory an ordinary one, which needs no marks of deleted files.
func (s *scanner) detach(name string) error {
	if err := s.marks.makeOpaque(s.upper, name); err != nil {
		return err
	}
	dir, err := s.upper.Open(name + "/.")
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := s.marks.remove(dir, "redirect"); err != nil && !errors.Is(err, unix.ENODATA) {
		return err
	}
	entries, err := dir.ReadDir(-1)
	for _, entry := range entries {
		if entry.Type()&fs.ModeCharDevice != 0 {
			err = errors.Join(err, unix.Unlinkat(int(dir.Fd()), entry.Name(), 0))
		}
	}
	return err
}
