package home

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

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
	var st unix.Statx_t
	var fs unix.Statfs_t
	if unix.Statx(unix.AT_FDCWD, project, 0, unix.STATX_BTIME, &st) == nil && st.Mask&unix.STATX_BTIME != 0 &&
		unix.Statfs(project, &fs) == nil && fs.Type != unix.OVERLAYFS_SUPER_MAGIC { // where a write makes it anew
		id.Born = st.Btime.Sec*1e9 + int64(st.Btime.Nsec)
	}
	config := filepath.Join(project, ".git", "config")
	if !files.Exists(config) { // the worktrees of a bare repository have that for their project
		config = filepath.Join(project, "config")
	}
	settings, _ := gitconfig.ReadFile(config) // then it has no origin
	if url := gitconfig.StripUserinfo(settings.Get("remote.origin.url")); url != "" {
		id.Origin = fmt.Sprintf("%.16x", sha256.Sum256([]byte(strings.TrimSuffix(strings.TrimSuffix(url, "/"), ".git"))))
	}
	return id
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
