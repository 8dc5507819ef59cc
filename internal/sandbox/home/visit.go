package home

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// Visit is one run's use of a home. Several may overlap.
type Visit struct {
	name, project string
	user          spec.User
	root          *os.Root
	mark          *os.File
}

// Enter starts a visit from a project. If the home is new, user will own it.
func Enter(name, project string, user spec.User) (*Visit, error) {
	v := &Visit{name: name, project: project, user: user}
	if err := v.enter(); err != nil {
		return nil, fmt.Errorf("open the home %s: %w\nhint: %s must be yours to write; --ephemeral-home runs without it", name, err, top(name))
	}
	return v, nil
}

func (v *Visit) enter() error {
	if err := os.MkdirAll(visitsDir(v.name), 0o700); err != nil {
		return err
	}
	held, err := lock(v.name)
	if err != nil {
		return err
	}
	defer held.Close()
	// An earlier run may have locked itself out.
	if err = os.Chmod(Dir(v.name), 0o700); errors.Is(err, fs.ErrNotExist) {
		err = v.create()
	}
	if err != nil {
		return err
	}
	// What has changed so far is the work of other runs.
	if _, err := settle(v.name, ""); err != nil {
		return err
	}
	if v.mark, err = os.CreateTemp(visitsDir(v.name), ""); err != nil {
		return err
	}
	_, err = v.mark.WriteString(v.project)
	if err = errors.Join(err, files.Flock(v.mark, unix.LOCK_EX)); err == nil {
		v.root, err = os.OpenRoot(Dir(v.name))
	}
	if err != nil {
		v.mark.Close()
	}
	return err
}

// create makes the home appear with its owner, which other runs go by.
func (v *Visit) create() error {
	fresh := Dir(v.name) + ".new"
	if err := errors.Join(os.MkdirAll(fresh, 0o700), os.Chown(fresh, int(v.user.UID), int(v.user.GID))); err != nil {
		return err
	}
	return os.Rename(fresh, Dir(v.name))
}

// Reserve makes a mount point at a path relative to the home. A link on the
// way would send the mount elsewhere, so whatever is not of the right kind is
// renamed. Reserve returns a warning if it did that.
func (v *Visit) Reserve(path string, isDir bool) (warning string, err error) {
	held, err := lock(v.name)
	if err != nil {
		return "", err
	}
	defer held.Close()
	var part string
	for name := range strings.SplitSeq(path, "/") {
		part = filepath.Join(part, name)
		aside, err := v.reserve(part, isDir || part != path)
		if err != nil {
			return "", fmt.Errorf("make room for ~/%s in the home %s: %w\nhint: remove %s", path, v.name, err, filepath.Join(Dir(v.name), part))
		}
		if aside != "" {
			warning = fmt.Sprintf("home %s: ~/%s was in the way of a mount, and is now ~/%s", v.name, part, aside)
		}
	}
	return warning, nil
}

func (v *Visit) reserve(path string, isDir bool) (aside string, err error) {
	if info, err := v.root.Lstat(path); err == nil {
		if isDir && info.IsDir() || !isDir && info.Mode().IsRegular() {
			return "", openUp(v.root, path, info)
		}
		if aside, err = safefs.SetAside(v.root, path); err != nil {
			return "", err
		}
	}
	if isDir {
		err = v.root.Mkdir(path, 0o755)
	} else {
		var f *os.File
		if f, err = v.root.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o644); err == nil {
			f.Close()
		}
	}
	if err != nil {
		return "", err
	}
	return aside, v.root.Lchown(path, int(v.user.UID), int(v.user.GID))
}

// Begin says that seeding is over, so that what changes from now on is the
// project's work. It returns a warning for each other project that left
// start-up files.
func (v *Visit) Begin() ([]string, error) {
	l, err := v.settle(v.mark.Name())
	return l.warnings(v.name, v.project), err
}

// Mark returns the file that keeps the home in use while it is open.
func (v *Visit) Mark() *os.File { return v.mark }

// Leave ends the visit. After a run that was killed, the next one does its work.
func (v *Visit) Leave() error {
	v.root.Close()
	v.mark.Close()
	if _, err := v.settle(""); !errors.Is(err, fs.ErrNotExist) { // the home can be removed by now
		return err
	}
	return nil
}

func (v *Visit) settle(innocent string) (ledger, error) {
	held, err := lock(v.name)
	if err != nil {
		return nil, err
	}
	defer held.Close()
	return settle(v.name, innocent)
}

// mark is what a visit leaves in the visits directory.
type mark struct {
	path string
	live bool
}

func visitsDir(name string) string { return filepath.Join(top(name), "visits") }

// readVisits needs the home's lock.
func readVisits(name string) ([]mark, error) {
	entries, err := os.ReadDir(visitsDir(name))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var marks []mark
	for _, entry := range entries {
		m := mark{path: filepath.Join(visitsDir(name), entry.Name())}
		if m.live, err = files.IsLocked(m.path); err != nil {
			return nil, err
		}
		marks = append(marks, m)
	}
	return marks, nil
}

// projectsOf returns the project of each visit, sorted. It needs the home's lock.
func projectsOf(visits []mark) (projects []string, err error) {
	for _, v := range visits {
		project, err := os.ReadFile(v.path)
		if err != nil {
			return nil, err
		}
		projects = append(projects, string(project))
	}
	slices.Sort(projects)
	return projects, nil
}
