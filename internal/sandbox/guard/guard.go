// Package guard keeps up, while a sandbox runs, what mounts alone cannot.
//
// The kernel detaches a mount from a file that the host replaces, and there is
// nothing to mount on where a file does not exist yet. So the monitor watches the
// project: it mounts again what came loose, and has new repositories audited. It deletes nothing.
package guard

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/audit"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/project"
)

// Job is what to guard. Its paths are the host's, absolute and without links.
type Job struct {
	// Project is searched for Masks.
	Project string   `json:"project"`
	Masks   []string `json:"masks,omitempty"`
	// Index serves the masks that match at any depth. Another process reads it from IndexFile.
	Index     *project.Index `json:"-"`
	IndexFile string         `json:"indexFile,omitempty"`
	// Views are the mounts that may show any of it.
	Views []View `json:"views"`
	// GitDirs are the repositories, in which the sandbox has none of the host's files.
	GitDirs []string `json:"gitDirs,omitempty"`
	Hidden  []Hidden `json:"hidden,omitempty"`
	// Mounted are the paths that the user has mounted where they are, with any sockets in them.
	Mounted []string `json:"mounted,omitempty"`
	// Fixed comes parents first.
	Fixed []Fixed `json:"fixed,omitempty"`
	// Audit is set if the sandbox really writes the project.
	Audit *audit.Job `json:"audit,omitempty"`

	// matched has the answers of [Job.Matches].
	matched map[string][]string
}

// MayHide reports whether the sandbox needs [SpareDir].
func (j *Job) MayHide() bool { return len(j.Masks)+len(j.Hidden) > 0 || j.Audit != nil }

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

// inGitDir reports whether path lies below the top of a repository's directory.
func (j *Job) inGitDir(path string) bool {
	return slices.ContainsFunc(j.GitDirs, func(dir string) bool { return strings.HasPrefix(path, dir+"/") })
}

// Guard is a job in progress.
type Guard struct {
	Job
	notify func(notice string)

	auditor *audit.Auditor // nil without Job.Audit
	sandbox *sandbox       // nil once it has ended
	watcher *watcher
	// watchesTop says that the upper directories are watched for the masks that match at any depth.
	watchesTop bool
}

func (g *Guard) say(format string, args ...any) { g.notify(fmt.Sprintf(format, args...)) }

// name returns a path as a notice shows it: relative, if it is in the project.
func (g *Guard) name(path string) string {
	if relative, err := filepath.Rel(g.Project, path); err == nil && filepath.IsLocal(relative) {
		return relative
	}
	return path
}

// in calls f with the directory of a path in the project, reached by no link. If
// the sandbox has taken away our access to it, in takes that back.
func (g *Guard) in(path string, f func(dir *os.Root, name string) error) error {
	root, err := os.OpenRoot(g.Project)
	if err != nil {
		return err
	}
	defer root.Close()
	err = safefs.In(root, g.name(path), f)
	if errors.Is(err, fs.ErrPermission) && safefs.OpenUp(filepath.Dir(path), g.Audit.Started) {
		err = safefs.In(root, g.name(path), f)
	}
	return err
}

// setAside takes a file out of git's way, and says why.
func (g *Guard) setAside(path, why string) error {
	err := g.in(path, func(dir *os.Root, name string) error {
		aside, err := safefs.SetAside(dir, name)
		if err == nil {
			g.notify(audit.AsideNotice(g.Project, path, why, filepath.Join(filepath.Dir(path), aside)))
		}
		return err
	})
	if safefs.IsAbsent(err) {
		return nil
	}
	return err
}
