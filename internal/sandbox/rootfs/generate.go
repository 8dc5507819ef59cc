package rootfs

import (
	"errors"
	"os"
	"path"
	"slices"

	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// generate writes the content into the root's directory.
func (root *Root) generate() error {
	top, err := os.OpenRoot(root.Dir)
	if err != nil {
		return err
	}
	w := writer{dirs: map[string]*os.Root{"/": top}, user: root.IDs.Host(spec.User{})}
	defer w.close()
	for _, source := range root.Copies {
		content, err := os.ReadFile(source)
		if err != nil {
			return err
		}
		if err := w.write(source, content, 0o644); err != nil {
			return err
		}
	}
	for name, content := range root.Files {
		mode := os.FileMode(0o644)
		if slices.Contains(root.Executable, name) {
			mode = 0o755
		}
		if err := w.write(name, []byte(content), mode); err != nil {
			return err
		}
	}
	for name, target := range root.Links {
		if err := w.link(name, target); err != nil {
			return err
		}
	}
	for _, name := range root.Dirs {
		if _, err := w.open(name); err != nil {
			return err
		}
	}
	for _, needed := range root.Needed {
		if err := w.provide(needed, root.IDs.Host(needed.Owner)); err != nil {
			return err
		}
	}
	return nil
}

// writer makes files of a user's at absolute paths in a root.
type writer struct {
	// dirs stay open, since each step of a path takes a system call.
	dirs map[string]*os.Root
	user spec.User
}

func (w writer) close() {
	for _, dir := range w.dirs {
		dir.Close()
	}
}

// open returns a directory, which it makes if need be.
func (w writer) open(name string) (*os.Root, error) {
	if dir, ok := w.dirs[name]; ok {
		return dir, nil
	}
	dir, err := w.dirs["/"].OpenRoot("." + name) // from the top, as a link in an image may lead upwards
	if errors.Is(err, os.ErrNotExist) {
		if err = w.mkdir(name, 0o755, w.user); err == nil {
			dir, err = w.dirs["/"].OpenRoot("." + name)
		}
	}
	if err == nil {
		w.dirs[name] = dir
	}
	return dir, err
}

// mkdir sets the mode twice, since the umask may have closed it to the sandbox's other users.
func (w writer) mkdir(name string, mode os.FileMode, owner spec.User) error {
	dir, err := w.open(path.Dir(name))
	if err != nil {
		return err
	}
	name = path.Base(name)
	if err := dir.Mkdir(name, mode.Perm()); err != nil {
		return err
	}
	if err := dir.Chmod(name, mode); err != nil {
		return err
	}
	return dir.Lchown(name, int(owner.UID), int(owner.GID))
}

func (w writer) provide(d Dir, owner spec.User) error {
	if _, err := w.dirs["/"].Lstat("." + d.Path); !errors.Is(err, os.ErrNotExist) {
		return nil // it is there, or behind a link that only the sandbox can follow
	}
	return w.mkdir(d.Path, d.Mode, owner)
}

// replace calls create in the directory of name, and once more if an image has a file there.
func (w writer) replace(name string, create func(dir *os.Root, base string) error) error {
	dir, err := w.open(path.Dir(name))
	if err != nil {
		return err
	}
	base := path.Base(name)
	if err := create(dir, base); !errors.Is(err, os.ErrExist) {
		return err
	}
	if err := dir.Remove(base); err != nil {
		return err
	}
	return create(dir, base)
}

func (w writer) write(name string, content []byte, mode os.FileMode) error {
	return w.replace(name, func(dir *os.Root, base string) error {
		f, err := dir.OpenFile(base, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
		if err != nil {
			return err
		}
		_, err = f.Write(content)
		return errors.Join(err, f.Chmod(mode), f.Chown(int(w.user.UID), int(w.user.GID)), f.Close())
	})
}

func (w writer) link(name, target string) error {
	return w.replace(name, func(dir *os.Root, base string) error { return dir.Symlink(target, base) })
}
