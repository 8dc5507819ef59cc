package safefs

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Target is where a copy goes.
type Target struct {
	Root *os.Root
	// Name returns the copy's path in Root, once it is known whether that is a directory.
	Name func(isDir bool) (string, error)
	// Contain leaves out the links that lead out of the copy, and replaces no special file.
	Contain bool
}

// Unpack writes what [Pack] wrote, as the calling thread's user, without set-id bits.
// The stream may come from a sandbox: whatever it holds lands below the target's name.
// A directory is merged into one that is there. Unpack returns what was left out.
func Unpack(r io.Reader, to Target) ([]Omission, error) {
	u := unpacker{Target: to, in: tar.NewReader(bufio.NewReaderSize(r, 256<<10)), isDir: map[string]bool{}}
	for {
		h, err := u.in.Next()
		if errors.Is(err, io.EOF) && len(u.isDir) > 0 {
			return u.omitted, u.finishDirs()
		}
		if err == nil && h.Typeflag == typeUnreadable {
			u.omitted = append(u.omitted, Omission{Path: h.Name, Unreadable: true})
			continue
		}
		if err == nil {
			err = u.admit(h)
		}
		if err == nil {
			err = u.entry(h)
		}
		if err != nil {
			return u.omitted, err
		}
	}
}

type unpacker struct {
	Target
	in  *tar.Reader
	top string
	// isDir has each name that has come.
	isDir   map[string]bool
	omitted []Omission
	// dirs get their modes last, since a mode may forbid filling them.
	dirs []*tar.Header
	// linked are the directories for which the target already had a link, outer ones first.
	linked []string
}

// admit refuses an entry unless it is the top, or is new in a directory that came before it.
func (u *unpacker) admit(h *tar.Header) (err error) {
	isDir := h.Typeflag == tar.TypeDir
	_, seen := u.isDir[h.Name]
	switch base := path.Base(h.Name); {
	case h.Name == "." && !seen && (isDir || h.Typeflag == tar.TypeReg):
		if u.top, err = u.Name(isDir); err == nil {
			err = u.Root.MkdirAll(path.Dir(u.top), 0o755)
		}
	case seen, h.Name != path.Clean(h.Name), base == "..", !u.isDir[path.Dir(h.Name)]:
		return fmt.Errorf("the entry %q is out of place", h.Name)
	}
	u.isDir[h.Name] = isDir
	return err
}

func (u *unpacker) entry(h *tar.Header) error {
	name := path.Join(u.top, h.Name)
	// The host needs its /dev/null. In a sandbox, a planted FIFO must not keep a file out.
	if u.Contain && u.isSpecial(name) {
		return fmt.Errorf("%s is a device, a FIFO or a socket, which a copy would replace\nhint: name a file", name)
	}
	switch h.Typeflag {
	case tar.TypeDir:
		if info, err := u.Root.Stat(name); err == nil && info.IsDir() {
			if info, err := u.Root.Lstat(name); err != nil || !info.IsDir() {
				u.linked = append(u.linked, h.Name)
			}
			return nil // the user's own stays as it is
		}
		h.Name, u.dirs = name, append(u.dirs, h)
		// Close to its final mode, in case we are killed before it gets that.
		return u.Root.Mkdir(name, fs.FileMode(h.Mode).Perm()&^0o022|0o700)
	case tar.TypeReg:
		return Replace(u.Root, name, func(f *os.File) error { return u.fill(f, h) })
	case tar.TypeSymlink:
		if !u.Contain || staysIn(u.belowLinks(h.Name), h.Linkname) {
			return place(u.Root, name, func(name string) error { return u.Root.Symlink(h.Linkname, name) })
		}
	}
	u.omitted = append(u.omitted, Omission{Path: h.Name, LeadsOut: h.Typeflag == tar.TypeSymlink})
	return nil
}

func (u *unpacker) isSpecial(name string) bool {
	info, err := u.Root.Lstat(name)
	return err == nil && info.Mode()&(fs.ModeDevice|fs.ModeNamedPipe|fs.ModeSocket) != 0
}

// belowLinks returns the part of a name that follows the last link on its way. Only that is as deep as it looks.
func (u *unpacker) belowLinks(name string) string {
	for _, dir := range slices.Backward(u.linked) {
		if rest, ok := strings.CutPrefix(name, dir+"/"); ok {
			return rest
		}
	}
	return name
}

func (u *unpacker) fill(f *os.File, h *tar.Header) error {
	size, err := strconv.ParseInt(h.PAXRecords[sizeRecord], 10, 64)
	if err == nil {
		err = unpackExtents(f, u.in, size)
	} else {
		_, err = io.Copy(f, u.in)
	}
	if err != nil {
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
	for _, h := range slices.Backward(u.dirs) {
		mode := fs.FileMode(h.Mode).Perm()
		err = errors.Join(err, u.Root.Chtimes(h.Name, h.ModTime, h.ModTime), u.Root.Chmod(h.Name, mode))
	}
	return err
}
