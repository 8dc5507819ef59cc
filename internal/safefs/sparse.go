package safefs

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// extent is a part of a file that is no hole. Its fields are exported for encoding/binary.
type extent struct{ Offset, Length int64 }

const extentSize = 16

// extents returns where the first size bytes of a file have data.
func extents(f *os.File, size int64) (list []extent, err error) {
	for at := int64(0); at < size; {
		start, err := f.Seek(at, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) || err == nil && start >= size {
			break
		}
		var end int64
		if err == nil {
			end, err = f.Seek(start, unix.SEEK_HOLE)
		}
		if errors.Is(err, unix.EINVAL) { // this file system cannot tell
			start, end, err = at, size, nil
		}
		if err != nil {
			return nil, err
		}
		at = min(max(end, start+1), size)
		list = append(list, extent{start, at - start})
	}
	return list, nil
}

func (e extent) copy(to io.Writer, from *os.File) error {
	_, err := io.CopyN(to, io.NewSectionReader(from, e.Offset, e.Length), e.Length)
	if errors.Is(err, io.EOF) {
		return errors.New("it shrank during the copy")
	}
	return err
}

// CopyContent copies size bytes to an empty file, and leaves holes where src has
// them. sum is written what stands for the content, holes not spelled out.
func CopyContent(dst, src *os.File, size int64, sum io.Writer) error {
	list, err := extents(src, size)
	if err != nil {
		return err
	}
	fmt.Fprintln(sum, size, list)
	for _, e := range list {
		if err := e.copy(io.MultiWriter(io.NewOffsetWriter(dst, e.Offset), sum), src); err != nil {
			return err
		}
	}
	return dst.Truncate(size)
}

// packExtents writes each extent, and then its data.
func packExtents(w io.Writer, f *os.File, list []extent) error {
	for _, e := range list {
		if err := binary.Write(w, binary.BigEndian, e); err != nil {
			return err
		}
		if err := e.copy(w, f); err != nil {
			return err
		}
	}
	return nil
}

// unpackExtents undoes packExtents.
func unpackExtents(f *os.File, r io.Reader, size int64) error {
	for {
		var e extent
		if err := binary.Read(r, binary.BigEndian, &e); errors.Is(err, io.EOF) {
			return f.Truncate(size)
		} else if err != nil {
			return err
		}
		if _, err := io.CopyN(io.NewOffsetWriter(f, e.Offset), r, e.Length); err != nil {
			return err
		}
	}
}
