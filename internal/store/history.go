package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

// keep is how many runs are remembered, besides those that still hold something.
const keep = 500

// list returns the runs whose id has a prefix, newest first.
func list(prefix string, dataDirs ...string) (runs []*Run) {
	for _, data := range dataDirs {
		for _, id := range names(filepath.Join(data, "runs")) {
			if !strings.HasPrefix(id, prefix) {
				continue
			}
			if r := Load(filepath.Join(data, "runs", id)); r.Name != "" && r.Version <= version {
				runs = append(runs, r)
			}
		}
	}
	slices.SortFunc(runs, func(a, b *Run) int { return b.Created.Compare(a.Created) })
	return runs
}

// names lists a directory that may not exist yet.
func names(dir string) (names []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

// Find returns the run with an id, or the latest with a name or the start of one.
func Find(name string) (*Run, error) { return choose(list(name, host.DataDirs()...), name) }

// choose picks among runs that are sorted newest first.
func choose(runs []*Run, name string) (*Run, error) {
	var matches []*Run
	for _, r := range runs {
		if r.Name == name || r.ID() == name {
			return r, nil
		}
		if strings.HasPrefix(r.Name, name) {
			matches = append(matches, r)
		}
	}
	if len(matches) == 0 || name == "" {
		return nil, fmt.Errorf("no container %q is known\n"+
			"hint: give its id or the start of it, as the user that ran it (root, for Docker and Kubernetes)", name)
	}
	for _, r := range matches {
		if first := matches[0].Name; r.Name != first {
			return nil, fmt.Errorf("%q is the start of both %s and %s\nhint: give more of the id", name, first, r.Name)
		}
	}
	return matches[0], nil
}

// Latest returns the newest run that was started from a directory.
func Latest(project string) (*Run, error) {
	for _, r := range list("", host.DataDirs()...) {
		if r.Project == project {
			return r, nil
		}
	}
	return nil, fmt.Errorf("no sandbox has run in %s\nhint: give the id of a container, or change to where it was started", project)
}

// Existing returns the runs that still have their containers, newest first.
func Existing() []*Run {
	return slices.DeleteFunc(list("", host.DataDirs()...), func(r *Run) bool { return !r.Exists() })
}

// Earlier returns, newest first, the runs that an engine has restarted as r: those
// of its pod, or else those that had its name in its state directory.
func (r *Run) Earlier() []*Run {
	prefix, same := r.Name, func(other *Run) bool { return other.StateDir() == r.StateDir() }
	if r.Pod.UID != "" {
		prefix, same = "", func(other *Run) bool { return other.Pod == r.Pod }
	}
	return slices.DeleteFunc(list(prefix, host.DataDirs()...), func(other *Run) bool {
		return other.Dir == r.Dir || !same(other)
	})
}

// OfEngines returns the runs that engines started, newest first.
func OfEngines() []*Run {
	return slices.DeleteFunc(list("", host.DataDirs()...), func(r *Run) bool { return r.Project != "" })
}

// Images returns the digests of the images that containers still have.
func Images() (digests []string) {
	for _, r := range list("", host.DataDir()) {
		if r.Image != "" && r.Exists() {
			digests = append(digests, r.Image)
		}
	}
	return digests
}

// Unfinished returns the runs that have a journal or a scratch directory.
func Unfinished(dataDir string) []*Run { return unfinished(dataDir, func(*Run) bool { return true }) }

// Unattended returns the unfinished runs that are not in use. It reads nothing of the others.
func Unattended(dataDir string) []*Run {
	return unfinished(dataDir, func(r *Run) bool { return !r.IsInUse() })
}

func unfinished(dataDir string, wanted func(unread *Run) bool) (runs []*Run) {
	ids := append(names(filepath.Join(dataDir, "journals")), names(filepath.Join(dataDir, "scratch"))...)
	slices.Sort(ids)
	for _, id := range slices.Compact(ids) {
		if dir := filepath.Join(dataDir, "runs", id); wanted(&Run{Dir: dir}) {
			runs = append(runs, Open(dir))
		}
	}
	return runs
}

// Prune forgets the oldest finished runs once there are a tenth too many, so that most calls only count.
func Prune(dataDir string) (err error) {
	ids := names(filepath.Join(dataDir, "runs"))
	if len(ids) <= keep+keep/10 {
		return nil
	}
	runs := list("", dataDir)
	old := runs[min(keep, len(runs)):]
	for _, id := range ids {
		// A runtime was killed while it made this one.
		r := Load(filepath.Join(dataDir, "runs", id))
		if info, err := os.Stat(r.Dir); err == nil && r.Name == "" && time.Since(info.ModTime()) > time.Hour {
			old = append(old, r)
		}
	}
	for _, r := range old {
		if !r.Exists() && !r.HasJournal() && !files.Exists(r.Scratch()) {
			err = errors.Join(err, os.RemoveAll(r.Dir))
		}
	}
	return err
}
