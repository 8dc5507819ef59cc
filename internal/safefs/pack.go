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
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// sizeRecord has the length of a file with holes. Its entry then holds extents: archive/tar cannot write sparse files.
const sizeRecord = "AISB.size"

// typeUnreadable marks an entry that only names what was left out.
const typeUnreadable = tar.TypeChar

// Source is a file or a directory to copy.
type Source struct {
	Root *os.Root
	// Path may pass through links that stay in Root.
	Path string
	// Skip, if set, leaves out the paths below Path for which it is true.
	Skip func(path string) bool
	// GoOn has what may not be read below Path left out and named, as cp does, where it would be an error.
	GoOn bool
}

// Omission is a file that was left out of a copy.
type Omission struct {
	// Path is relative to what was copied.
	Path string
	// LeadsOut says that it is a link. With neither of these, it is a FIFO, socket or device.
	LeadsOut, Unreadable bool
}

// Pack writes a source as a tar stream for [Unpack], in which its own name is ".".
func Pack(w io.Writer, from Source) error {
	buffered := bufio.NewWriterSize(w, 256<<10)
	p := packer{Source: from, out: tar.NewWriter(buffered)}
	if err := p.pack(); err != nil {
		return err
	}
	return errors.Join(p.out.Close(), buffered.Flush())
}

type packer struct {
	Source
	out *tar.Writer
}

func (p *packer) pack() error {
	info, err := p.Root.Stat(p.Path)
	if err != nil {
		return err
	}
	if !info.IsDir() {
		return p.file(p.Root, p.Path, ".")
	}
	top, err := p.Root.OpenRoot(p.Path + "/.")
	if err != nil {
		return err
	}
	defer top.Close()
	if err := p.out.WriteHeader(header(tar.TypeDir, ".", info)); err != nil {
		return err
	}
	return Walk(top, func(e Entry) error {
		if p.Skip != nil && p.Skip(e.Path) {
			return fs.SkipDir
		}
		err := p.entry(e)
		if p.GoOn && errors.Is(err, unix.EACCES) {
			err = p.out.WriteHeader(&tar.Header{Typeflag: typeUnreadable, Name: e.Path})
		}
		if err != nil {
			return fmt.Errorf("%s: %w", path.Join(p.Path, e.Path), err)
		}
		return nil
	})
}

func (p *packer) entry(e Entry) error {
	if e.Err != nil {
		return e.Err
	}
	if e.Type.IsRegular() {
		return p.file(e.Dir, e.Name, e.Path)
	}
	info, err := e.Dir.Lstat(e.Name)
	if err != nil {
		return err
	}
	h := header(tar.TypeFifo, e.Path, info) // which stands for all that cannot be copied
	switch e.Type {
	case fs.ModeDir:
		h.Typeflag = tar.TypeDir
	case fs.ModeSymlink:
		h.Typeflag = tar.TypeSymlink
		if h.Linkname, err = e.Dir.Readlink(e.Name); err != nil {
			return err
		}
	}
	return p.out.WriteHeader(h)
}

func (p *packer) file(dir *os.Root, from, name string) error {
	f, info, err := Open(dir, from)
	if err != nil {
		return err
	}
	defer f.Close()
	var system unix.Statfs_t
	if info.Size() == 0 && unix.Fstatfs(int(f.Fd()), &system) == nil && system.Type == unix.PROC_SUPER_MAGIC {
		return errors.New("a file of /proc has no size, and would arrive empty\nhint: read it with exec ID cat PATH")
	}
	list, err := extents(f, info.Size())
	if err != nil {
		return err
	}
	h := header(tar.TypeReg, name, info)
	for _, e := range list {
		h.Size += e.Length
	}
	hasHoles := h.Size < info.Size()
	if hasHoles {
		h.Size += int64(extentSize * len(list))
		h.PAXRecords = map[string]string{sizeRecord: strconv.FormatInt(info.Size(), 10)}
	}
	if err := p.out.WriteHeader(h); err != nil {
		return err
	}
	if hasHoles {
		return packExtents(p.out, f, list)
	}
	return extent{0, h.Size}.copy(p.out, f)
}

func header(kind byte, name string, info fs.FileInfo) *tar.Header {
	return &tar.Header{
		Typeflag: kind, Name: name, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime(), Format: tar.FormatPAX,
	}
}

// staysIn reports whether the link at a relative path leads to within the top.
// A ".." counts only at the start: after a name, which may be another link, it
// could lead anywhere.
func staysIn(link, target string) bool {
	depth, descended := strings.Count(link, "/"), false
	for part := range strings.SplitSeq(target, "/") {
		switch {
		case part == "..":
			depth--
			if descended || depth < 0 {
				return false
			}
		case part != "." && part != "":
			descended = true
		}
	}
	return !path.IsAbs(target)
}
