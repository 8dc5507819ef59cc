package record

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// publish moves a finished record to its destination, a path that had no link at
// the start. The sandbox may have written there since: what is in the way is set
// aside, and never followed.
func publish(from, destination string) (notices []string, err error) {
	dir, err := os.OpenFile("/", unix.O_PATH, 0)
	if err != nil {
		return nil, err
	}
	defer func() { dir.Close() }()
	setAside := func(name string) error {
		root, err := safefs.RootOf(dir)
		if err != nil {
			return err
		}
		defer root.Close()
		aside, err := safefs.SetAside(root, name)
		if err == nil {
			notices = append(notices, fmt.Sprintf("%s was in the way of the record, and is now %s",
				filepath.Join(dir.Name(), name), aside))
		}
		return err
	}
	parent, name := filepath.Split(destination)
	for part := range strings.FieldsFuncSeq(parent, func(r rune) bool { return r == '/' }) {
		below, err := enter(dir, part)
		if errors.Is(err, unix.ENOTDIR) && setAside(part) == nil {
			below, err = enter(dir, part)
		}
		if err != nil {
			return notices, err
		}
		dir.Close()
		dir = below
	}

	rename := func() error { return unix.Renameat(unix.AT_FDCWD, from, int(dir.Fd()), name) }
	if err = rename(); errors.Is(err, unix.EXDEV) {
		beside := ".aisb-record-" + rand.Text()
		defer func() { _ = os.RemoveAll(filepath.Join(parent, beside)) }() // there only after a failure
		if err := copyTo(from, dir, beside); err != nil {
			return notices, err
		}
		rename = func() error { return unix.Renameat(int(dir.Fd()), beside, int(dir.Fd()), name) }
		err = rename()
	}
	if (errors.Is(err, fs.ErrExist) || errors.Is(err, unix.ENOTDIR)) && setAside(name) == nil {
		err = rename()
	}
	if err != nil {
		return notices, &os.PathError{Op: "publish", Path: destination, Err: err}
	}
	_ = files.Sync(fmt.Sprint("/proc/self/fd/", dir.Fd())) // a drop box cannot be opened, and the record is there
	return notices, nil
}

// enter opens a directory in dir, and makes it if need be.
func enter(dir *os.File, name string) (*os.File, error) {
	path := filepath.Join(dir.Name(), name)
	_ = unix.Mkdirat(int(dir.Fd()), name, 0o777) // the open tells
	fd, err := unix.Openat(int(dir.Fd()), name, unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(fd), path), nil
}

func copyTo(from string, dir *os.File, name string) error {
	source, err := os.OpenRoot(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := safefs.RootOf(dir)
	if err != nil {
		return err
	}
	defer target.Close()
	_, err = safefs.Copy(safefs.Source{Root: source, Path: "."}, target, name, spec.User{UID: uint32(os.Geteuid())})
	if err != nil {
		return err
	}
	return files.Syncfs(target) // the draft is about to go
}
