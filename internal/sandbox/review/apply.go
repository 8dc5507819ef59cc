package review

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
)

// partialName is a file on its way into the project. An apply that is run again
// reuses the name, and so leaves none.
const partialName = ".aisb-apply"

// Apply makes the chosen changes in the project, and returns those that remain.
// The layer is left alone until they are on disk, and each step is atomic, so an
// apply that is interrupted can be run again.
func (r *Review) Apply(chosen []Change) (remaining []Change, err error) {
	defer unix.Umask(unix.Umask(0))
	var writes, early, late []Change
	replaced := map[string]bool{} // directories that give way to a file
	for _, c := range chosen {
		switch {
		case c.layer.Kind != "":
			writes, replaced[c.abs] = append(writes, c), c.host.Kind == Directory && c.layer.Kind != Directory
		case replaced[path.Dir(c.abs)]:
			early, replaced[c.abs] = append(early, c), true
		default:
			late = append(late, c)
		}
	}
	// A repository stays whole throughout if objects come before the refs to them,
	// and go after the packs that replace them.
	slices.SortStableFunc(writes, func(a, b Change) int { return a.rank() - b.rank() })
	slices.Reverse(early)
	slices.Reverse(late)
	for _, c := range slices.Concat(early, writes, late) {
		if err := safefs.In(c.host.root, c.host.path, c.apply); err != nil {
			return nil, fmt.Errorf("apply %s: %w\n"+
				"hint: nothing is lost; mend that, and run review apply again", c.Path, err)
		}
	}
	for _, top := range r.Trees {
		if err := syncTree(top); err != nil {
			return nil, err
		}
	}
	return r.prune()
}

func (c Change) rank() int {
	switch {
	case c.layer.Kind == Directory:
		return 0
	case !c.inGit || strings.Contains(c.abs, "/objects/"):
		return 1
	}
	return 2
}

func (c Change) apply(dir *os.Root, name string) error {
	if c.layer.Kind == "" {
		// What is still in a directory was held back, or not chosen.
		if err := dir.Remove(name); !errors.Is(err, unix.ENOTEMPTY) && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	if c.host.Kind == Directory && c.layer.Kind == Directory {
		return dir.Chmod(name, c.host.info.Mode()&^fs.ModePerm|c.layer.Mode)
	}
	if err := dir.RemoveAll(partialName); err != nil {
		return err
	}
	err := c.write(dir)
	if err == nil && os.Geteuid() == 0 {
		err = c.chown(dir)
	}
	if err == nil && c.host.info != nil && c.host.info.IsDir() != c.layer.info.IsDir() {
		err = dir.Remove(name)
	}
	if err == nil {
		err = dir.Rename(partialName, name)
	}
	if err != nil {
		_ = dir.Remove(partialName) // it may never have been made
	}
	return err
}

func (c Change) write(dir *os.Root) error {
	mode := c.layer.info.Mode().Perm()
	if c.layer.Kind == Directory {
		return dir.Mkdir(partialName, mode)
	}
	return c.layer.read(func(content io.Reader) error {
		if c.layer.Kind == Link {
			target, _ := io.ReadAll(content) // it is in memory
			return dir.Symlink(string(target), partialName)
		}
		f, err := dir.OpenFile(partialName, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
		if err != nil {
			return err
		}
		_, err = io.Copy(f, content)
		return errors.Join(err, f.Close())
	})
}

// chown gives root's new file to the owner of the project, as a run would.
func (c Change) chown(dir *os.Root) error {
	info, err := c.host.root.Stat(".")
	if err != nil {
		return err
	}
	return dir.Lchown(partialName, int(safefs.Stat(info).Uid), int(safefs.Stat(info).Gid))
}

func syncTree(top string) error {
	dir, err := os.Open(top)
	if err != nil {
		return err
	}
	defer dir.Close()
	return os.NewSyscallError("syncfs", unix.Syncfs(int(dir.Fd())))
}
