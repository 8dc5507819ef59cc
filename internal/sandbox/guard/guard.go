// Package guard keeps up, while a sandbox runs, what mounts alone cannot.
//
// The kernel detaches a mount from a file that the host replaces, and there is
// nothing to mount on where a file does not exist yet. So the monitor watches the
// project: it mounts again what came loose, and sets aside whatever would make
// the host's git run a program. It deletes nothing.
package guard

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/gitdir"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

// Job is what to guard. Its paths are the host's, absolute and without links.
type Job struct {
	// Project is searched for Masks.
	Project string   `json:"project"`
	Masks   []string `json:"masks,omitempty"`
	// Trees are the directories in which the sandbox really writes.
	Trees []string `json:"trees,omitempty"`
	// Unguarded are the other directories in which it does, such as its home.
	Unguarded []string `json:"unguarded,omitempty"`
	// Views are the mounts that may show any of these.
	Views []View `json:"views"`
	// Started is the time of the start, as [safefs.Changed] has it.
	Started int64 `json:"started"`
	// Fixed comes parents first.
	Fixed []Fixed `json:"fixed,omitempty"`
	// GitDirs existed at the start, and Configs has their files as the user left them.
	GitDirs   []string          `json:"gitDirs,omitempty"`
	Configs   map[string][]byte `json:"configs"`
	TreeHooks []string          `json:"treeHooks,omitempty"`
}

// View is a host directory, and where the sandbox has it.
type View struct{ Source, Destination string }

// inside returns each path at which the sandbox has a host path.
func (j *Job) inside(path string) (paths []string) {
	for _, v := range j.Views {
		if files.Within(path, v.Source) {
			paths = append(paths, v.Destination+path[len(v.Source):])
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// treeOf returns the tree that holds path, or "".
func (j *Job) treeOf(path string) string {
	if i := slices.IndexFunc(j.Trees, func(top string) bool { return files.Within(path, top) }); i >= 0 {
		return j.Trees[i]
	}
	return ""
}

// Watch adds a repository to the job.
func (j *Job) Watch(r gitdir.Repository) {
	j.GitDirs, j.TreeHooks, j.Configs = r.Dirs, r.TreeHooks, map[string][]byte{}
	for _, dir := range r.Dirs {
		for _, name := range []string{gitdir.Config, gitdir.WorktreeConfig} {
			if config := gitdir.Read(filepath.Join(dir, name)); config != nil {
				j.Configs[files.Real(filepath.Join(dir, name))] = config
			}
		}
	}
	for _, path := range r.Fixed {
		j.Fix(path)
	}
}

// Guard is a job in progress.
type Guard struct {
	Job
	notify func(notice string)

	sandbox *sandbox // nil once it has ended
	watcher *watcher
	said    map[string]bool
	// inert remembers the configurations that passed, by their text.
	inert map[[32]byte]bool
	// hooks has the digests of the hooks that were seen unchanged.
	hooks map[string][32]byte
	// tampered counts the times that a replaced configuration had to be mended.
	tampered int
	ended    <-chan struct{}
}

const maxNotices = 100

func (g *Guard) say(format string, args ...any) {
	notice := fmt.Sprintf(format, args...)
	if len(g.said) >= maxNotices {
		notice = "more was put right than is listed here\nhint: look for files named *.aside-*"
	}
	if g.said == nil {
		g.said = map[string]bool{}
	}
	if !g.said[notice] && g.notify != nil {
		g.said[notice] = true
		g.notify(notice)
	}
}

// name words a path for a notice.
func (g *Guard) name(path string) string {
	if relative, err := filepath.Rel(g.Project, path); err == nil && filepath.IsLocal(relative) {
		return relative
	}
	return path
}

func (g *Guard) isNew(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && safefs.Changed(info) >= g.Started
}

// in calls f with the directory of a path in a tree, reached by no link. If the
// sandbox has taken away our access to it, in takes that back.
func (g *Guard) in(path string, f func(dir *os.Root, name string) error) error {
	root, err := os.OpenRoot(g.treeOf(path))
	if err != nil {
		return err
	}
	defer root.Close()
	relative, _ := filepath.Rel(root.Name(), path) // one is below the other
	if err = safefs.In(root, relative, f); errors.Is(err, fs.ErrPermission) && g.openUp(filepath.Dir(path)) {
		err = safefs.In(root, relative, f)
	}
	return err
}

// openUp gives us back access to a directory that was closed during the run,
// and reports whether there was any to give.
func (g *Guard) openUp(dir string) bool {
	fd, err := unix.Openat2(unix.AT_FDCWD, dir, &unix.OpenHow{Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	var st unix.Stat_t
	if unix.Fstat(fd, &st) != nil || st.Ctim.Nano() < g.Started || st.Mode&0o700 == 0o700 {
		return false
	}
	return unix.Chmod(fmt.Sprint("/proc/self/fd/", fd), st.Mode&0o7777|0o700) == nil
}

// setAside takes a file out of git's way, and says why.
func (g *Guard) setAside(path, why string) error {
	err := g.in(path, func(dir *os.Root, name string) error {
		aside, err := safefs.SetAside(dir, name)
		if err == nil {
			g.say("%s %s, and is now %s", g.name(path), why, aside)
		}
		return err
	})
	if safefs.IsAbsent(err) {
		return nil
	}
	return err
}
