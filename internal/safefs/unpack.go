package safefs

import (
	"archive/tar"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
)

// Unpack writes a tar stream into root, as the calling thread's user. It drops
// devices, FIFOs, owners and the set-id bits.
//
// For a layer of an image, take sees each name first, and is true for those that
// it will deal with; last is called before the directories get their modes.
func Unpack(r io.Reader, root *os.Root, take func(name string) bool, last func() error) error {
	u := unpacker{root: root, in: tar.NewReader(r), isLayer: take != nil}
	for {
		h, err := u.in.Next()
		if errors.Is(err, io.EOF) {
			if u.isLayer {
				return cmp.Or(last(), u.finishDirs())
			}
			return u.finishDirs()
		}
		if err != nil {
			return err
		}
		done := h.Typeflag == tar.TypeXGlobalHeader
		if h.Name, err = local(h.Name); err == nil && !done {
			err = root.MkdirAll(path.Dir(h.Name), 0o755)
		}
		if err == nil && !done && (!u.isLayer || !take(h.Name)) {
			err = u.entry(h)
		}
		if err != nil {
			return err
		}
	}
}

// local makes the name of an entry relative.
func local(name string) (string, error) {
	clean := path.Clean(strings.TrimLeft(name, "/"))
	if clean == ".." || strings.HasPrefix(clean, "../") {
		return "", fmt.Errorf("%s leads out of the directory", name)
	}
	return clean, nil
}

type unpacker struct {
	root    *os.Root
	in      *tar.Reader
	isLayer bool
	// dirs get their modes last, since a mode may forbid filling them.
	dirs []*tar.Header
}

func (u *unpacker) entry(h *tar.Header) error {
	switch h.Typeflag {
	case tar.TypeDir:
		if info, err := u.root.Stat(h.Name); err == nil && info.IsDir() {
			if u.isLayer && h.Name != "." { // its files came first; a copy leaves the user's own as it is
				u.dirs = append(u.dirs, h)
			}
			return nil
		}
		u.dirs = append(u.dirs, h)
		return u.root.Mkdir(h.Name, 0o700)
	case tar.TypeSymlink:
		return u.place(h.Name, func(name string) error { return u.root.Symlink(h.Linkname, name) })
	case tar.TypeLink:
		target, err := local(h.Linkname)
		if err != nil {
			return err
		}
		return u.place(h.Name, func(name string) error { return u.root.Link(target, name) })
	case tar.TypeReg, tar.TypeGNUSparse:
		return u.place(h.Name, func(name string) error { return u.file(name, h) })
	}
	return nil
}

// place has create make a file. One that is there already is replaced whole or
// not at all, and is never written through.
func (u *unpacker) place(name string, create func(name string) error) error {
	if err := create(name); !errors.Is(err, fs.ErrExist) {
		return err
	}
	beside := path.Join(path.Dir(name), ".aisb-"+rand.Text())
	err := create(beside)
	if err == nil {
		err = u.root.Rename(beside, name)
	}
	if err != nil {
		_ = u.root.Remove(beside) // it may never have been made
		return fmt.Errorf("replace %s: %w", name, errors.Unwrap(err))
	}
	return nil
}

func (u *unpacker) file(name string, h *tar.Header) error {
	f, err := u.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if _, err = io.Copy(f, u.in); err != nil {
		_ = u.root.Remove(name) // half a file is worse than none
		f.Close()
		return fmt.Errorf("write %s: %w", h.Name, err)
	}
	if err := errors.Join(f.Chmod(fs.FileMode(h.Mode).Perm()), f.Close()); err != nil {
		return err
	}
	return u.root.Chtimes(name, h.ModTime, h.ModTime)
}

func (u *unpacker) finishDirs() (err error) {
	slices.SortStableFunc(u.dirs, func(a, b *tar.Header) int { return strings.Compare(b.Name, a.Name) })
	for _, h := range u.dirs {
		mode := h.FileInfo().Mode() & (fs.ModePerm | fs.ModeSticky)
		err = errors.Join(err, u.root.Chtimes(h.Name, h.ModTime, h.ModTime), u.root.Chmod(h.Name, mode))
	}
	return err
}
