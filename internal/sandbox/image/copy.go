package image

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

// Stamps has the change time of each file of a layer that is no directory.
type Stamps map[files.Name]int64

// Stamp returns the stamps of a layer.
func Stamp(layer *os.Root) (Stamps, error) {
	stamps := Stamps{}
	return stamps, safefs.Walk(layer, func(e safefs.Entry) error {
		info, err := e.Dir.Lstat(e.Name)
		if err == nil && !info.IsDir() {
			stamps[files.Name{Path: e.Path}] = safefs.Changed(info)
		}
		return errors.Join(err, e.Err)
	})
}

// summary describes a layer that was copied.
type summary struct {
	// Sum covers its names, owners, modes and content.
	Sum   string
	Bytes int64
}

// copier copies a layer as overlayfs reads it: with owners, hard links, holes and whiteouts.
type copier struct {
	to    *os.Root
	sum   hash.Hash
	bytes int64
	// linked has the first path of each inode with several, and dirs get their times last.
	linked map[uint64]string
	dirs   []File
}

// copyLayer copies a layer, which a sandbox may still be writing, to a new directory.
func copyLayer(layer *os.File, dir string, skip Stamps) (summary, error) {
	from, err := safefs.RootOf(layer)
	if err != nil {
		return summary{}, err
	}
	defer from.Close()
	if err := os.Mkdir(dir, 0o755); err != nil {
		return summary{}, err
	}
	c := copier{sum: sha256.New(), linked: map[uint64]string{}}
	if c.to, err = os.OpenRoot(dir); err != nil {
		return summary{}, err
	}
	defer c.to.Close()
	err = safefs.Walk(from, func(e safefs.Entry) error {
		info, err := e.Dir.Lstat(e.Name)
		if err == nil && e.Err == nil && skip[files.Name{Path: e.Path}] != safefs.Changed(info) {
			err = c.entry(e, info)
		}
		if err = errors.Join(err, e.Err); err != nil && !errors.Is(err, fs.ErrNotExist) { // it was just removed
			return fmt.Errorf("copy /%s: %w", e.Path, err)
		}
		return nil
	})
	for _, d := range slices.Backward(c.dirs) {
		err = errors.Join(err, c.to.Chtimes(d.Path, d.ModTime(), d.ModTime()))
	}
	return summary{fmt.Sprintf("%x", c.sum.Sum(nil)), c.bytes}, err
}

func (c *copier) entry(e safefs.Entry, info fs.FileInfo) error {
	if info.Mode().Type() == fs.ModeSocket { // nothing listens on it any more
		return nil
	}
	stat := safefs.Stat(info)
	fmt.Fprintf(c.sum, "%q %o %d:%d\n", e.Path, stat.Mode, stat.Uid, stat.Gid)
	if info.Mode().IsRegular() && stat.Nlink > 1 {
		if first, seen := c.linked[stat.Ino]; seen {
			fmt.Fprintf(c.sum, "%q\n", first)
			return c.to.Link(first, e.Path)
		}
	}
	parent, err := c.to.Open(path.Dir(e.Path))
	if err != nil {
		return err
	}
	defer parent.Close()
	dir := int(parent.Fd())
	switch info.Mode().Type() {
	case 0:
		err = c.file(e)
		if err == nil && stat.Nlink > 1 {
			c.linked[stat.Ino] = e.Path
		}
	case fs.ModeDir:
		err = c.dir(e)
		c.dirs = append(c.dirs, File{FileInfo: info, Path: e.Path})
	case fs.ModeSymlink:
		var target string
		if target, err = e.Dir.Readlink(e.Name); err == nil {
			fmt.Fprintf(c.sum, "%q\n", target)
			err = unix.Symlinkat(target, dir, e.Name)
		}
	default: // a FIFO, or a whiteout: a sandbox can make no device
		err = unix.Mknodat(dir, e.Name, stat.Mode&unix.S_IFMT, 0)
	}
	if err != nil || IsWhiteout(info) {
		return err
	}
	// A change of owner clears the set-id bits, so the mode comes after it.
	if err := unix.Fchownat(dir, e.Name, int(stat.Uid), int(stat.Gid), unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return err
	}
	if info.Mode().Type() != fs.ModeSymlink {
		if err := unix.Fchmodat(dir, e.Name, stat.Mode&^unix.S_IFMT, 0); err != nil {
			return err
		}
	}
	times := []unix.Timespec{unix.Timespec(stat.Atim), unix.Timespec(stat.Mtim)}
	return unix.UtimesNanoAt(dir, e.Name, times, unix.AT_SYMLINK_NOFOLLOW)
}

func (c *copier) file(e safefs.Entry) error {
	src, info, err := safefs.Open(e.Dir, e.Name)
	if err != nil {
		return err
	}
	defer src.Close()
	dst, err := c.to.OpenFile(e.Path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer dst.Close()
	c.bytes += info.Size()
	if err := safefs.CopyContent(dst, src, info.Size(), c.sum); err != nil {
		return err
	}
	return c.attributes(dst, src)
}

func (c *copier) dir(e safefs.Entry) error {
	if err := c.to.Mkdir(e.Path, 0o700); err != nil {
		return err
	}
	src, err := e.Dir.Open(e.Name + "/.")
	if err != nil {
		return err
	}
	defer src.Close()
	dst, err := c.to.Open(e.Path)
	if err != nil {
		return err
	}
	defer dst.Close()
	return c.attributes(dst, src)
}

// attributes copies the user's extended attributes, and the mark of a directory that hides those below it.
func (c *copier) attributes(dst, src *os.File) error {
	size, _ := unix.Flistxattr(int(src.Fd()), nil) // a file system without them has none
	if size <= 0 {
		return nil
	}
	buffer := make([]byte, 64<<10) // the kernel's limit, for a list and for a value
	size, err := unix.Flistxattr(int(src.Fd()), buffer)
	if err != nil {
		return err
	}
	for name := range strings.SplitSeq(string(buffer[:size]), "\x00") {
		if !isUserAttribute(name) && name != safefs.OpaqueAttribute {
			continue
		}
		size, err := unix.Fgetxattr(int(src.Fd()), name, buffer)
		if err != nil {
			return err
		}
		fmt.Fprintf(c.sum, "%q %q\n", name, buffer[:size])
		if err := unix.Fsetxattr(int(dst.Fd()), name, buffer[:size], 0); err != nil {
			return err
		}
	}
	return nil
}
