package home

import (
	"context"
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
	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// passedMark is the file that the monitor holds, so that the home stays in use without the caller.
const passedMark = "home mark"

// Session is the resource for one run's use of a home. Several may overlap.
type Session struct {
	// Top is the home's directory.
	Top string `json:"top"`

	project string
	owner   spec.User
	points  []MountPoint
	root    *os.Root
	mark    *os.File
	// isNew says that this is the first run in a project's own home.
	isNew bool
}

// MountPoint is a path, relative to the home, that something will be mounted on.
type MountPoint struct {
	Path  string
	IsDir bool
}

// Plan returns a session for a project. If the home is new, owner will own it.
func Plan(name, project string, owner spec.User, points []MountPoint) *Session {
	return &Session{Top: top(name), project: project, owner: owner, points: points}
}

func (s *Session) name() string { return filepath.Base(s.Top) }

// Kind implements [store.Resource].
func (*Session) Kind() string { return "home" }

// Prepare makes the home if need be, and the mount points in it.
func (s *Session) Prepare(_ context.Context, r *store.Run) error {
	held, err := s.open(r)
	if err != nil {
		return fmt.Errorf("open the home %s: %w\nhint: %s must be yours to write; --ephemeral-home runs without it",
			s.name(), err, s.Top)
	}
	defer held.Close()
	if s.isNew && files.Exists(Dir(formerDefault)) {
		r.Inform("this project now has a home of its own\n" +
			"hint: the one that all projects shared is still there: --home-volume " + formerDefault)
	}
	if err := s.removePlaceholders(); err != nil {
		return err
	}
	for _, point := range s.points {
		if err := s.makeMountPoint(r, point); err != nil {
			return err
		}
	}
	return r.Share(passedMark, s.mark)
}

// open marks the home as in use, and returns its lock.
func (s *Session) open(r *store.Run) (held *os.File, err error) {
	if err := os.MkdirAll(sessionsDir(s.Top), 0o700); err != nil {
		return nil, err
	}
	if held, err = lock(s.Top); errors.Is(err, fs.ErrNotExist) { // another run has just set it aside
		return s.open(r)
	} else if err != nil {
		return nil, err
	}
	aside, err := s.claim()
	if err == nil && aside != "" {
		held.Close()
		r.Inform("another project was at this path before, so this one gets a new home\n" +
			"hint: the earlier one is still there: --home-volume " + aside)
		return s.open(r)
	}
	if err == nil {
		err = s.openLocked()
	}
	if err != nil {
		held.Close()
		return nil, err
	}
	return held, nil
}

func (s *Session) openLocked() error {
	err := os.Chmod(filesDir(s.Top), 0o700) // an earlier run may have locked itself out
	if errors.Is(err, fs.ErrNotExist) {
		err = s.create()
	}
	if err != nil {
		return err
	}
	// What has changed so far is the work of other runs.
	if _, err := updateLedger(s.Top, ""); err != nil {
		return err
	}
	if s.mark, err = os.CreateTemp(sessionsDir(s.Top), ""); err != nil {
		return err
	}
	if _, err := s.mark.WriteString(s.project); err != nil {
		return err
	}
	if err := files.Flock(s.mark, unix.LOCK_EX); err != nil {
		return err
	}
	s.root, err = os.OpenRoot(filesDir(s.Top))
	return err
}

// create makes the home appear with its owner, which other runs go by.
func (s *Session) create() error {
	fresh := filesDir(s.Top) + ".new"
	if err := os.MkdirAll(fresh, 0o700); err != nil {
		return err
	}
	if err := os.Chown(fresh, int(s.owner.UID), int(s.owner.GID)); err != nil {
		return err
	}
	return os.Rename(fresh, filesDir(s.Top))
}

// makeMountPoint renames whatever on the way is not of the right kind, since a link would send the mount elsewhere.
func (s *Session) makeMountPoint(r *store.Run, point MountPoint) error {
	var part string
	for name := range strings.SplitSeq(point.Path, "/") {
		part = filepath.Join(part, name)
		aside, err := s.reserve(part, point.IsDir || part != point.Path)
		if err != nil {
			return fmt.Errorf("make room for ~/%s in the home %s: %w\nhint: remove %s",
				point.Path, s.name(), err, filepath.Join(filesDir(s.Top), part))
		}
		if aside != "" {
			r.Warn(fmt.Sprintf("home %s: ~/%s was in the way of a mount, and is now ~/%s", s.name(), part, aside))
		}
	}
	return nil
}

func (s *Session) reserve(path string, isDir bool) (aside string, err error) {
	if info, err := s.root.Lstat(path); err == nil {
		if isDir && info.IsDir() || !isDir && info.Mode().IsRegular() {
			return "", openUp(s.root, path, info)
		}
		if aside, err = safefs.SetAside(s.root, path); err != nil {
			return "", err
		}
	}
	if isDir {
		err = s.root.Mkdir(path, 0o755)
	} else if err = s.notePlaceholder(path); err == nil {
		var f *os.File
		if f, err = s.root.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o644); err == nil {
			f.Close()
		}
	}
	if err != nil {
		return "", err
	}
	return aside, s.root.Lchown(path, int(s.owner.UID), int(s.owner.GID))
}

// Attach follows the seeding, so what changes from now on is the project's work.
// It warns of each other project that left start-up files.
func (s *Session) Attach(_ context.Context, r *store.Run, _ int) error {
	l, err := s.updateLedger(s.mark.Name())
	for _, warning := range l.warnings(s.name(), s.project) {
		r.Warn(warning)
	}
	return err
}

// Release notes what the run changed. If that fails, the next session does it.
func (s *Session) Release(r *store.Run, _ store.Outcome) error {
	if s.root != nil {
		s.root.Close()
	}
	s.mark.Close()
	r.Take(passedMark).Close()
	_, err := s.updateLedger("")
	if err != nil && !errors.Is(err, fs.ErrNotExist) && s.root != nil { // the home can be removed by now
		r.Warn("record the changes to the home: " + err.Error())
	}
	return nil
}

func (s *Session) updateLedger(except string) (ledger, error) {
	held, err := lock(s.Top)
	if err != nil {
		return nil, err
	}
	defer held.Close()
	return updateLedger(s.Top, except)
}

// mark is the file that a session keeps locked.
type mark struct {
	path string
	live bool
}

func sessionsDir(top string) string { return filepath.Join(top, "visits") }

// readSessions needs the home's lock.
func readSessions(top string) ([]mark, error) {
	entries, err := os.ReadDir(sessionsDir(top))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var marks []mark
	for _, entry := range entries {
		m := mark{path: filepath.Join(sessionsDir(top), entry.Name())}
		if m.live, err = files.IsLocked(m.path); err != nil {
			return nil, err
		}
		marks = append(marks, m)
	}
	return marks, nil
}

// projectsOf returns the project of each session, sorted. It needs the home's lock.
func projectsOf(sessions []mark) (projects []string, err error) {
	for _, v := range sessions {
		project, err := os.ReadFile(v.path)
		if err != nil {
			return nil, err
		}
		projects = append(projects, string(project))
	}
	slices.Sort(projects)
	return projects, nil
}
