package home

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/repo"
)

const (
	projectVersion = 1
	// formerDefault is the home that all projects shared in release 0.1.0.
	formerDefault = "aisb-home"
)

// projectRecord says whose a home is. One that the user has named has none.
type projectRecord struct {
	Version int    `json:"version"`
	Path    string `json:"path"`
	// Mount is where the project's file system was mounted.
	Mount string `json:"mount"`
	identity
}

// ProjectOf returns the project whose home a directory uses: its own path, or
// that of the checkout of which it is a linked worktree.
func ProjectOf(dir string) string {
	own := repo.Resolve(filepath.Join(dir, ".git"))
	common := repo.CommonOf(own)
	// A sandbox can write a .git that leads to any repository, but not the way back.
	if own == common || !repo.PointsBack(own, dir) {
		return dir
	}
	if filepath.Base(common) == ".git" {
		return filepath.Dir(common)
	}
	return common
}

// CheckoutOf returns [ProjectOf] the top of the repository that a directory is in, and the way from that top to it.
func CheckoutOf(dir string) (checkout, below string) {
	for top := dir; top != filepath.Dir(top); top = filepath.Dir(top) {
		if files.Exists(filepath.Join(top, ".git")) {
			return ProjectOf(top), strings.TrimPrefix(dir, top)
		}
	}
	return dir, ""
}

// NameFor returns the name of a project's home.
func NameFor(project string) string {
	words := strings.FieldsFunc(filepath.Base(project), func(r rune) bool {
		return (r < '0' || r > '9') && (r|0x20 < 'a' || r|0x20 > 'z')
	})
	digest := sha256.Sum256([]byte(project))
	return strings.TrimPrefix(fmt.Sprintf("%.32s-%.8x", strings.Join(words, "-"), digest), "-")
}

func projectFile(top string) string { return filepath.Join(top, "project.json") }

// readProject returns the zero record for a named home.
func readProject(top string) (projectRecord, error) {
	p, err := files.ReadJSON[projectRecord](projectFile(top))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return projectRecord{}, nil
	case err == nil && p.Version != projectVersion:
		err = fmt.Errorf("%s has version %d\nhint: upgrade aisb-runtime", projectFile(top), p.Version)
	}
	return p, err
}

// isGone reports whether the project is known to have been removed. One on a disk that is not plugged in is not.
func (p projectRecord) isGone() bool {
	if p.Path == "" {
		return false
	}
	if _, err := os.Lstat(p.Path); !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, unix.ENOTDIR) {
		return false
	}
	return isMountPoint(p.Mount)
}

func isMountPoint(path string) bool {
	mounted, err := mountinfo.Mounted(path)
	return err == nil && mounted
}

// claim notes whose the home is. If it was an earlier project's, claim sets
// it aside instead, and returns its new name. It needs the home's lock.
func (s *Session) claim() (aside string, err error) {
	old, err := readProject(s.Top)
	if s.name() != NameFor(s.project) {
		// The user who names the home of a project that has moved wants it kept.
		if err == nil && old.isGone() {
			return "", os.Remove(projectFile(s.Top))
		}
		return "", nil
	}
	if err != nil {
		return "", err
	}
	id := identify(s.project)
	s.isNew = old.Path == ""
	switch {
	case id.replaces(old.identity):
		return s.setAside()
	case !s.isNew && id == old.identity:
		return "", nil
	}
	mount := s.project
	for mount != "/" && !isMountPoint(mount) {
		mount = filepath.Dir(mount)
	}
	return "", files.WriteJSON(projectFile(s.Top),
		projectRecord{Version: projectVersion, Path: s.project, Mount: mount, identity: id})
}

// Prune removes the homes whose project is gone, unless they are in use, and calls report for each.
func Prune(dryRun bool, report func(name, project string)) error {
	names, err := Names()
	for _, name := range names {
		err = errors.Join(err, prune(name, dryRun, report))
	}
	return err
}

func prune(name string, dryRun bool, report func(name, project string)) error {
	held, err := lock(top(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer held.Close()
	p, err := readProject(top(name))
	if err != nil || !p.isGone() {
		return err
	}
	if users, err := usersOf(name); err != nil || len(users) > 0 {
		return err
	}
	if !dryRun {
		if err := removeLocked(name); err != nil {
			return err
		}
	}
	report(name, p.Path)
	return nil
}
