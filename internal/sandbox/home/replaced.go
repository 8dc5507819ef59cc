package home

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitconfig"
)

// identity tells a project from another that later has its path.
type identity struct {
	// Born is when its directory was made, if the file system knows.
	Born int64 `json:"born,omitempty"`
	// Origin is a digest of the URL that it was cloned from, if any.
	Origin string `json:"origin,omitempty"`
}

func identify(project string) (id identity) {
	if born := files.Born(project); !born.IsZero() {
		id.Born = born.UnixNano()
	}
	config := filepath.Join(project, ".git", "config")
	if !files.Exists(config) { // the worktrees of a bare repository have that for their project
		config = filepath.Join(project, "config")
	}
	settings, _ := gitconfig.ReadFile(config) // then it has no origin
	if url := settings.Get("remote.origin.url"); url != "" {
		id.Origin = fmt.Sprintf("%.16x", sha256.Sum256([]byte(repositoryOf(url))))
	}
	return id
}

// repositoryOf returns a URL's host and path, which are the same over https and ssh.
func repositoryOf(url string) string {
	_, rest, hasScheme := strings.Cut(url, "://")
	if !hasScheme {
		rest = strings.Replace(url, ":", "/", 1)
	}
	host, path, _ := strings.Cut(rest, "/")
	host, _, _ = strings.Cut(host[strings.LastIndexByte(host, '@')+1:], ":")
	return strings.ToLower(host) + "/" + strings.TrimSuffix(strings.Trim(path, "/"), ".git")
}

// replaces reports whether id is another project than old, and not a fresh clone of it.
func (id identity) replaces(old identity) bool {
	return id.Born != 0 && old.Born != 0 && id.Born != old.Born && (id.Origin == "" || id.Origin != old.Origin)
}

// setAsideIfReplaced renames the home of an earlier project at this path, whose transcripts are not for
// this one. It returns the new name, if it has. It needs the home's lock, which goes with the home.
func (s *Session) setAsideIfReplaced() (name string, err error) {
	if s.name() != NameFor(s.project) {
		return "", nil
	}
	p, err := readProject(s.Top)
	if err != nil || !s.identity.replaces(p.identity) {
		return "", err
	}
	name = s.name() + "-" + strings.ToLower(rand.Text()[:6])
	if err := os.Rename(s.Top, top(name)); err != nil {
		return "", err
	}
	// The directory may only have been restored from a backup, so this is now a named home, which is never pruned.
	return name, os.Remove(projectFile(top(name)))
}
