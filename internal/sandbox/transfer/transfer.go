// Package transfer copies files between the host and a sandbox. Either side can be
// a directory that this process has open, or [Serve] in the sandbox.
package transfer

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// End is one side of a copy.
type End interface {
	Pack(w io.Writer) error
	// Unpack takes the path of the source as it was given.
	Unpack(r io.Reader, source string, fromSandbox bool) ([]safefs.Omission, error)
	// Given returns the path as the user wrote it.
	Given() string
	Close() error
}

// Copy copies as cp -r does, and returns what it left out.
func Copy(from, to End, fromSandbox bool) (omitted []safefs.Omission, err error) {
	err = safefs.Stream(from.Pack, func(r io.Reader) (err error) {
		omitted, err = to.Unpack(r, from.Given(), fromSandbox)
		return err
	})
	return omitted, explain(err)
}

// explain words the error of an [os.Root], which has no other mark.
func explain(err error) error {
	if err != nil && strings.Contains(err.Error(), "path escapes from parent") {
		return errors.New("refused: a link on the way is absolute, or leads out of the workspace or the destination")
	}
	return err
}

// Local is a path in a directory that this process has open, and cannot lead out of.
type Local struct {
	root        *os.Root
	path, given string
	owner       spec.User
}

// In returns the end for a path in root, where new files are owner's.
func In(root *os.Root, given string, owner spec.User) Local {
	return Local{root, path.Clean(given), given, owner}
}

// At returns the end for any path, confined to the directory that it names or lies in.
func At(given string) (End, error) {
	l := Local{path: ".", given: given, owner: spec.User{UID: uint32(os.Geteuid())}}
	dir, err := filepath.Abs(given)
	if err != nil {
		return nil, err
	}
	dir = files.Real(dir)
	if !files.Exists(dir + "/.") {
		dir, l.path = filepath.Split(dir)
	}
	l.root, err = os.OpenRoot(dir)
	return l, err
}

// Given implements [End].
func (l Local) Given() string { return l.given }

// Close implements [End].
func (l Local) Close() error { return l.root.Close() }

// Pack implements [End].
func (l Local) Pack(w io.Writer) error {
	return safefs.Pack(w, safefs.Source{Root: l.root, Path: l.path, GoOn: true})
}

// Unpack implements [End].
func (l Local) Unpack(r io.Reader, source string, fromSandbox bool) (omitted []safefs.Omission, err error) {
	name := func(isDir bool) (string, error) {
		switch target, err := l.root.Stat(l.path); {
		case err != nil && !errors.Is(err, fs.ErrNotExist):
			return "", err
		case err == nil && target.IsDir(), strings.HasSuffix(l.given, "/") && !isDir:
			if base := path.Base(source); base != ".." && base != "/" {
				return path.Join(l.path, base), nil
			}
		case err == nil && isDir:
			return "", errors.New("a directory cannot replace a file")
		}
		return l.path, nil
	}
	err = safefs.As(l.owner, func() (err error) {
		omitted, err = safefs.Unpack(r, safefs.Target{Root: l.root, Name: name, Contain: fromSandbox})
		return err
	})
	return omitted, err
}

// Describe words why a file of a source was left out.
func Describe(source string, o safefs.Omission) error {
	if o.LeadsOut {
		return fmt.Errorf("the link %s is refused: it leads out of what was copied", path.Join(source, o.Path))
	}
	if o.Unreadable {
		return fmt.Errorf("%s was not copied: permission denied", path.Join(source, o.Path))
	}
	return fmt.Errorf("%s was not copied: it is a FIFO, a socket or a device", path.Join(source, o.Path))
}
