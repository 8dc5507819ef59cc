package install

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	securejoin "github.com/cyphar/filepath-securejoin"
	"github.com/google/renameio/v2"
)

// A file is a configuration file as it was read. It need not exist.
type file struct {
	path string // with no links in it, so that renaming onto it keeps them
	data []byte
	info fs.FileInfo // nil if it does not exist
}

func readFile(path string) (file, error) {
	// Unlike EvalSymlinks, this follows a link to a file that is yet to be made.
	path, err := securejoin.SecureJoin("/", path)
	if err != nil {
		return file{}, err
	}
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return file{path: path}, nil
	case err != nil:
		return file{}, err
	case !info.Mode().IsRegular():
		return file{}, errors.New("it is not a regular file")
	}
	data, err := os.ReadFile(path)
	return file{path, data, info}, err
}

// replace saves the old contents, if there were any, and says where.
func (f file) replace(data []byte) (backup string, err error) {
	if f.info == nil {
		err = os.MkdirAll(filepath.Dir(f.path), 0o755)
	} else {
		backup = f.path + ".aisb-backup"
		err = f.write(backup, f.data)
	}
	if err != nil {
		return "", err
	}
	return backup, f.write(f.path, data)
}

// write puts data at path in one step, with f's owner and mode.
func (f file) write(path string, data []byte) error {
	mode := fs.FileMode(0o644)
	if f.info != nil {
		mode = f.info.Mode().Perm()
	}
	beside := renameio.WithTempDir(filepath.Dir(path))
	pending, err := renameio.NewPendingFile(path, beside, renameio.WithStaticPermissions(mode))
	if err != nil {
		return err
	}
	defer pending.Cleanup() //nolint:errcheck // the first error is the one to report
	if f.info != nil {
		owner := f.info.Sys().(*syscall.Stat_t)
		if err := pending.Chown(int(owner.Uid), int(owner.Gid)); err != nil {
			return err
		}
	}
	if _, err := pending.Write(data); err != nil {
		return err
	}
	return pending.CloseAtomicallyReplace()
}
