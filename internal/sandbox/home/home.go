// Package home keeps the homes of sandboxes: a project's own, and named ones.
// Each has a directory, of which a sandbox sees only one part:
//
//	files/             the home itself
//	visits/            a file for each run that uses it, locked while the run lasts
//	project.json       whose it is, unless the user named it
//	startup.json       which project last changed each start-up file
//	placeholders.json  the empty files that were made to mount on
//
// Whatever is under files is the adversary's, and may change at any moment.
package home

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// Dir returns the host's path of what a sandbox sees as its home.
func Dir(name string) string { return filesDir(top(name)) }

func filesDir(top string) string { return filepath.Join(top, "files") }

func top(name string) string { return filepath.Join(host.DataDir(), "homes", name) }

// Names lists the homes that exist, in order.
func Names() ([]string, error) {
	entries, err := os.ReadDir(top(""))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var names []string
	for _, entry := range entries {
		if entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// lock takes the lock under which a home's records change. It is on a
// directory that no sandbox can open, so none can hold it against us.
func lock(top string) (*os.File, error) {
	f, err := files.Lock(top, unix.LOCK_EX)
	if err != nil {
		return nil, err
	}
	if !files.IsAt(f, top) {
		f.Close()
		return nil, fs.ErrNotExist // removed while we waited
	}
	return f, nil
}

// lockExisting is lock for a name that the user typed.
func lockExisting(name string) (*os.File, error) {
	if _, err := spec.ParseHomeName(name); err != nil {
		return nil, err
	}
	f, err := lock(top(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no home %s\nhint: a project gets one with its first sandbox; aisb-runtime home ls lists them", name)
	}
	return f, err
}

// Remove deletes a home that no sandbox is using.
func Remove(name string) error {
	held, err := lockExisting(name)
	if err != nil {
		return err
	}
	defer held.Close()
	users, err := usersOf(name)
	if err != nil {
		return err
	}
	if len(users) > 0 {
		return fmt.Errorf("the home %s is in use by a sandbox in %s\n"+
			"hint: end that sandbox first; aisb-runtime list shows it", name, users[0])
	}
	return removeLocked(name)
}

// usersOf returns the projects of the sandboxes that run with a home. It needs the home's lock.
func usersOf(name string) ([]string, error) {
	sessions, err := readSessions(top(name))
	if err != nil {
		return nil, err
	}
	return projectsOf(slices.DeleteFunc(sessions, func(v mark) bool { return !v.live }))
}

func removeLocked(name string) error {
	if err := safefs.RemoveAll(top(name)); err != nil {
		return fmt.Errorf("remove the home %s: %w", name, err)
	}
	return nil
}

// openUp gives a directory's owner back the access that a sandbox took away.
func openUp(root *os.Root, path string, info fs.FileInfo) error {
	if !info.IsDir() || info.Mode()&0o700 == 0o700 {
		return nil
	}
	return root.Chmod(path, info.Mode()|0o700)
}

// walkIn visits all that is below a directory in root, until visit returns
// false. It reports whether it saw everything.
func walkIn(root *os.Root, path string, visit func(parent *os.Root, info fs.FileInfo) bool) (complete bool) {
	below, err := root.OpenRoot(path + "/.")
	if err != nil {
		return false
	}
	defer below.Close()
	complete = true
	err = safefs.Walk(below, func(e safefs.Entry) error {
		if info, err := e.Dir.Lstat(e.Name); err != nil || e.Err != nil {
			complete = false
		} else if !visit(e.Dir, info) {
			return fs.SkipAll
		}
		return nil
	})
	return complete && err == nil
}
