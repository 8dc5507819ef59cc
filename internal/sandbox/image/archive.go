package image

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
)

// openArchive opens what docker save wrote, or an OCI layout in an archive.
func (s source) openArchive() (o opened, err error) {
	f, err := openDecompressed(s.path)
	if err != nil {
		return o, err
	}
	// It can seek, so that finding an entry does not read those before it.
	open := func() (io.ReadCloser, error) { return section{io.NewSectionReader(f, 0, math.MaxInt64)}, nil }
	if _, err = tarball.LoadManifest(open); err != nil {
		defer f.Close()
		return s.openLayoutArchive(io.NewSectionReader(f, 0, math.MaxInt64))
	}
	o.close = func() { f.Close() }
	var tag *name.Tag
	if s.tag != "" {
		tag = new(name.Tag)
		*tag, err = name.NewTag(s.tag)
	}
	if err == nil {
		o.Image, err = tarball.Image(open, tag)
	}
	if err == nil {
		o.digest, err = o.ConfigName()
	}
	if err != nil {
		f.Close()
		return o, fmt.Errorf("%w\nhint: name one of several images as FILE:NAME:TAG", err)
	}
	return o, nil
}

type section struct{ *io.SectionReader }

func (section) Close() error { return nil }

// openDecompressed returns the file, or if it is compressed a copy that is not.
func openDecompressed(path string) (*os.File, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	head := make([]byte, 10)
	if _, err := f.ReadAt(head, 0); err != nil || compression(head) == "" {
		return f, nil //nolint:nilerr // what is wrong with it shows when it is read
	}
	defer f.Close()
	stream, err := decompress(f)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	plain, err := unnamedFile()
	if err != nil {
		return nil, err
	}
	if _, err := io.Copy(plain, stream); err != nil {
		plain.Close()
		return nil, err
	}
	return plain, nil
}

func (s source) openLayoutArchive(r io.Reader) (o opened, err error) {
	dir, err := os.MkdirTemp(storePath("partial"), "layout")
	if err != nil {
		return o, err
	}
	remove := func() { _ = safefs.RemoveAll(dir) } // or else Prune does
	if err = extractFiles(r, dir); err == nil {
		_, err = os.Stat(filepath.Join(dir, "index.json"))
	}
	if err != nil {
		remove()
		return o, fmt.Errorf("%w\nhint: it must be an archive of docker save, or of an OCI layout", err)
	}
	if o, err = openLayout(dir, s.tag); err != nil {
		remove()
	}
	o.close = remove
	return o, err
}

// extractFiles writes the regular files of an archive, which are all that a layout has.
func extractFiles(r io.Reader, dir string) error {
	for in := tar.NewReader(r); ; {
		h, err := in.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if h.Typeflag != tar.TypeReg {
			continue
		}
		name := dir + path.Clean("/"+h.Name)
		if err := os.MkdirAll(path.Dir(name), 0o700); err != nil {
			return err
		}
		f, err := os.Create(name)
		if err != nil {
			return err
		}
		_, err = io.Copy(f, in)
		if err := errors.Join(err, f.Close()); err != nil {
			return err
		}
	}
}
