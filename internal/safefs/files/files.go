// Package files holds the ways in which the runtime reads, writes and locks
// its own files.
package files

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/bytejson"
)

// WriteJSON replaces path with v, readable by its owner alone.
func WriteJSON[T any](path string, v T) error {
	data, err := bytejson.Marshal(v)
	if err != nil {
		return err
	}
	return Replace(path, append(data, '\n'), 0o600)
}

// Replace writes a file so that no reader sees a part of it, even after a power cut.
func Replace(path string, data []byte, mode os.FileMode) error {
	beside := renameio.WithTempDir(filepath.Dir(path))
	f, err := renameio.NewPendingFile(path, beside, renameio.WithStaticPermissions(mode))
	if err != nil {
		return err
	}
	defer f.Cleanup() //nolint:errcheck // RemovePartial is for what stays
	if _, err := f.Write(data); err != nil {
		return err
	}
	return f.CloseAtomicallyReplace()
}

// RemovePartial removes what calls of [Replace] left of the named files in dir when
// they were killed. No such call may be under way.
func RemovePartial(dir string, names ...string) {
	entries, _ := os.ReadDir(dir) // no directory holds none
	for _, entry := range entries {
		if slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(entry.Name(), "."+name) }) {
			_ = os.Remove(filepath.Join(dir, entry.Name())) // it does no harm where it is
		}
	}
}

// ReadJSON reads what WriteJSON wrote.
func ReadJSON[T any](path string) (v T, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return v, err
	}
	if err = bytejson.Unmarshal(data, &v); err != nil {
		err = fmt.Errorf("%s: %w", path, err)
	}
	return v, err
}

// Name is a path, as the key of a JSON object, that survives even if it is not UTF-8.
type Name struct{ Path string }

// MarshalText quotes the path.
func (n Name) MarshalText() ([]byte, error) { return strconv.AppendQuoteToASCII(nil, n.Path), nil }

// UnmarshalText undoes MarshalText.
func (n *Name) UnmarshalText(text []byte) (err error) {
	n.Path, err = strconv.Unquote(string(text))
	return err
}

// ReadAtMost reads a file up to one byte past limit, so that the caller can
// tell one that is too large.
func ReadAtMost(path string, limit int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, limit+1))
}

// Flock is flock(2), which the kernel undoes when the holder dies.
func Flock(f *os.File, how int) error {
	for {
		if err := unix.Flock(int(f.Fd()), how); !errors.Is(err, unix.EINTR) {
			return os.NewSyscallError("flock "+f.Name(), err)
		}
	}
}

// Lock opens path and waits for a lock on it, which closing the file releases.
func Lock(path string, how int) (*os.File, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := Flock(f, how); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// IsLocked reports whether someone holds path's exclusive lock. A start asks this
// about every other sandbox, so it spares the calls that an [os.File] makes.
func IsLocked(path string) (bool, error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false, &os.PathError{Op: "open", Path: path, Err: err}
	}
	defer unix.Close(fd)
	return unix.Flock(fd, unix.LOCK_SH|unix.LOCK_NB) != nil, nil
}
