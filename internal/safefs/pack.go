package safefs

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
)

// Source is a file or a directory to copy.
type Source struct {
	Root *os.Root
	// Path may pass through links that stay in Root.
	Path string
	// Skip, if set, leaves out the paths below Path for which it is true.
	Skip func(path string) bool
	// Contain leaves out the links that lead out of the copy.
	Contain bool
}

// Omission is a file that was left out of a copy.
type Omission struct {
	Path string
	// LeadsOut says that it is a link. Otherwise it is a FIFO, socket or device.
	LeadsOut bool
}

// packer writes a Source as a tar stream, under a name.
type packer struct {
	Source
	out     *tar.Writer
	name    string
	omitted []Omission
}

func (p *packer) pack() error {
	info, err := p.Root.Stat(p.Path)
	if err != nil {
		return err
	}
	if !info.IsDir() {
		return p.file(p.Root, p.Path, p.name)
	}
	top, err := p.Root.OpenRoot(p.Path + "/.")
	if err != nil {
		return err
	}
	defer top.Close()
	if err := p.header(tar.TypeDir, p.name, "", info); err != nil {
		return err
	}
	return Walk(top, func(e Entry) error {
		if p.Skip != nil && p.Skip(e.Path) {
			return fs.SkipDir
		}
		if err := p.entry(e); err != nil {
			return fmt.Errorf("%s: %w", path.Join(p.Path, e.Path), err)
		}
		return nil
	})
}

func (p *packer) entry(e Entry) error {
	name := path.Join(p.name, e.Path)
	if e.Err != nil {
		return e.Err
	}
	if e.Type.IsRegular() {
		return p.file(e.Dir, e.Name, name)
	}
	info, err := e.Dir.Lstat(e.Name)
	if err != nil {
		return err
	}
	switch e.Type {
	case fs.ModeDir:
		return p.header(tar.TypeDir, name, "", info)
	case fs.ModeSymlink:
		target, err := e.Dir.Readlink(e.Name)
		if err != nil {
			return err
		}
		if !p.Contain || staysIn(e.Path, target) {
			return p.header(tar.TypeSymlink, name, target, info)
		}
	}
	p.omitted = append(p.omitted, Omission{path.Join(p.Path, e.Path), e.Type == fs.ModeSymlink})
	return nil
}

func (p *packer) file(dir *os.Root, from, name string) error {
	f, info, err := Open(dir, from)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := p.header(tar.TypeReg, name, "", info); err != nil {
		return err
	}
	if _, err = io.CopyN(p.out, f, info.Size()); errors.Is(err, io.EOF) {
		return errors.New("it shrank during the copy")
	}
	return err
}

func (p *packer) header(kind byte, name, target string, info fs.FileInfo) error {
	h := &tar.Header{
		Typeflag: kind, Name: name, Linkname: target, Mode: int64(info.Mode().Perm()),
		ModTime: info.ModTime(), Format: tar.FormatPAX,
	}
	if kind == tar.TypeReg {
		h.Size = info.Size()
	}
	return p.out.WriteHeader(h)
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
