package install

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	securejoin "github.com/cyphar/filepath-securejoin"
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
	temp, err := os.CreateTemp(filepath.Dir(path), ".aisb-")
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())

	mode := fs.FileMode(0o644)
	if f.info != nil {
		owner := f.info.Sys().(*syscall.Stat_t)
		mode, err = f.info.Mode().Perm(), temp.Chown(int(owner.Uid), int(owner.Gid))
	}
	if err == nil {
		_, err = temp.Write(data)
	}
	if err := errors.Join(err, temp.Chmod(mode), temp.Sync(), temp.Close()); err != nil {
		return err
	}
	return os.Rename(temp.Name(), path)
}

// newline returns the line ending that text uses.
func newline(text string) string {
	if strings.Contains(text, "\r\n") {
		return "\r\n"
	}
	return "\n"
}
