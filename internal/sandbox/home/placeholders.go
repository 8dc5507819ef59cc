package home

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

// placeholders are the empty files that were made in a home to mount on. Left there,
// one would pass for a program's settings, and an empty .bash_profile hides .profile.
type placeholders struct {
	Version int      `json:"version"`
	Paths   []string `json:"paths"`
}

func placeholdersFile(top string) string { return filepath.Join(top, "placeholders.json") }

// notePlaceholder needs the home's lock.
func (s *Session) notePlaceholder(path string) error {
	noted, _ := files.ReadJSON[placeholders](placeholdersFile(s.Top)) // most homes have none
	return files.WriteJSON(placeholdersFile(s.Top), placeholders{1, append(noted.Paths, path)})
}

// removePlaceholders removes those that are still empty, unless another run is using
// the home: that would unmount them there. It needs the home's lock.
func (s *Session) removePlaceholders() error {
	noted, err := files.ReadJSON[placeholders](placeholdersFile(s.Top))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	sessions, err := readSessions(s.Top)
	if err != nil || slices.ContainsFunc(sessions, func(m mark) bool { return m.live && m.path != s.mark.Name() }) {
		return err
	}
	for _, path := range noted.Paths {
		if info, err := s.root.Lstat(path); err == nil && info.Mode().IsRegular() && info.Size() == 0 {
			_ = s.root.Remove(path) // a sandbox may have closed its directory
		}
	}
	return os.Remove(placeholdersFile(s.Top))
}
