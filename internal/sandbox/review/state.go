package review

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitdir"
)

const maxIndex = 1 << 30

// state is what a path holds. The zero state is nothing.
type state struct {
	Kind Kind        `json:"kind,omitempty"`
	Mode fs.FileMode `json:"mode,omitempty"`
	Size int64       `json:"size,omitempty"`
	// Sum is the digest of a file, or of the target of a link.
	Sum string `json:"sum,omitempty"`
}

// Kind is the kind of a file. FIFOs and sockets count as none.
type Kind string

// The kinds of file.
const (
	File      Kind = "file"
	Directory Kind = "directory"
	Link      Kind = "link"
	// unknown is the base of a path that the host changed while the sandbox ran.
	unknown Kind = "unknown"
)

// file is a path in the project or in the layer. Its digest is read when needed.
type file struct {
	state
	root *os.Root
	path string
	info fs.FileInfo
	// isIndex says that two files which stage the same are the same.
	isIndex bool
	// data is the content of a file that is only in memory.
	data []byte
}

func newFile(root *os.Root, name string, info fs.FileInfo, inGit bool) *file {
	f := &file{root: root, path: name, info: info}
	switch {
	case info == nil:
	case info.IsDir():
		f.state = state{Kind: Directory, Mode: info.Mode().Perm()}
	case info.Mode()&fs.ModeSymlink != 0:
		f.Kind = Link
	case info.Mode().IsRegular() && inGit && path.Base(name) == "index":
		f.Kind, f.isIndex = File, true
	case info.Mode().IsRegular():
		f.state = state{Kind: File, Mode: info.Mode().Perm(), Size: info.Size()}
	}
	return f
}

// open returns a file's content, or a link's target.
func (f *file) open() (content io.ReadCloser, err error) {
	if f.data != nil {
		return io.NopCloser(bytes.NewReader(f.data)), nil
	}
	err = safefs.In(f.root, f.path, func(dir *os.Root, name string) error {
		if f.Kind == Link {
			target, err := dir.Readlink(name)
			content = io.NopCloser(strings.NewReader(target))
			return err
		}
		content, _, err = safefs.Open(dir, name)
		return err
	})
	return content, err
}

func (f *file) read(use func(io.Reader) error) error {
	content, err := f.open()
	if err != nil {
		return err
	}
	defer content.Close()
	return use(content)
}

// whole returns the file's state with its digest.
func (f *file) whole() (s state, err error) {
	if f.Sum == "" && (f.Kind == File || f.Kind == Link) {
		err = f.read(func(r io.Reader) (err error) {
			f.Sum, err = digest(r, f.isIndex)
			return err
		})
	}
	return f.state, err
}

func digest(r io.Reader, isIndex bool) (string, error) {
	sum := sha256.New()
	if isIndex {
		index, err := io.ReadAll(io.LimitReader(r, maxIndex))
		if staged, ok := gitdir.Staged(index); ok || err != nil {
			return fmt.Sprintf("staged-%x", staged), err
		}
		sum.Write(index)
	}
	_, err := io.Copy(sum, r)
	return fmt.Sprintf("%x", sum.Sum(nil)), err
}

// resembles reports whether only the digests could tell f from s.
func (f *file) resembles(s state) bool {
	return f.Kind == s.Kind && f.Mode == s.Mode && f.Size == s.Size
}

func (f *file) is(s state) (bool, error) {
	if !f.resembles(s) {
		return false, nil
	}
	own, err := f.whole()
	return own == s, err
}

func (f *file) equals(other *file) (bool, error) {
	if !f.resembles(other.state) {
		return false, nil
	}
	s, err := other.whole()
	if err != nil {
		return false, err
	}
	return f.is(s)
}
