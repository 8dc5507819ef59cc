package safefs

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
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
				if err := last(); err != nil {
					return err
				}
			}
			return u.finishDirs()
		}
		if err != nil {
			return err
		}
		done := h.Typeflag == tar.TypeXGlobalHeader
		h.Name, err = local(h.Name)
		if err == nil && !done {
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
		// Close to its final mode, in case we are killed before it gets that.
		return u.root.Mkdir(h.Name, fs.FileMode(h.Mode).Perm()&^0o022|0o700)
	case tar.TypeSymlink:
		return place(u.root, h.Name, func(name string) error { return u.root.Symlink(h.Linkname, name) })
	case tar.TypeLink:
		target, err := local(h.Linkname)
		if err != nil {
			return err
		}
		return place(u.root, h.Name, func(name string) error { return u.root.Link(target, name) })
	case tar.TypeReg, tar.TypeGNUSparse:
		return Replace(u.root, h.Name, func(f *os.File) error { return u.fill(f, h) })
	}
	return nil
}

func (u *unpacker) fill(f *os.File, h *tar.Header) error {
	if _, err := io.Copy(f, u.in); err != nil {
		return err
	}
	if err := f.Chmod(fs.FileMode(h.Mode).Perm()); err != nil {
		return err
	}
	modified, err := unix.TimeToTimespec(h.ModTime)
	if err != nil {
		return err
	}
	return os.NewSyscallError("utimensat", unix.UtimesNano(procPath(f), []unix.Timespec{modified, modified}))
}

func (u *unpacker) finishDirs() (err error) {
	slices.SortStableFunc(u.dirs, func(a, b *tar.Header) int { return strings.Compare(b.Name, a.Name) })
	for _, h := range u.dirs {
		mode := h.FileInfo().Mode() & (fs.ModePerm | fs.ModeSticky)
		err = errors.Join(err, u.root.Chtimes(h.Name, h.ModTime, h.ModTime), u.root.Chmod(h.Name, mode))
	}
	return err
}
