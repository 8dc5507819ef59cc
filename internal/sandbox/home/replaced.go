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
	// Otherwise Handle may stand for the directory, and ParentHandle for the one above it on the same mount.
	Handle       string `json:"handle,omitempty"`
	ParentHandle string `json:"parentHandle,omitempty"`
	// Origin is a digest of the URL that it was cloned from, if any.
	Origin string `json:"origin,omitempty"`
}

func identify(project string) (id identity) {
	if born := files.Born(project); !born.IsZero() {
		id.Born = born.UnixNano()
	} else if handle, mount := handleOf(project); handle != "" {
		id.Handle = handle
		if parent, parentMount := handleOf(filepath.Dir(project)); parentMount == mount {
			id.ParentHandle = parent
		}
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

// handleOf returns a digest of a directory's file handle, which a later directory does not get even with the same
// inode, and the id of its mount. The digest is "" except on NFS and overlays: FUSE, for one, makes handles up anew.
func handleOf(dir string) (digest string, mount int) {
	const (
		atHandleFID   = 0x200 // since Linux 6.5: a handle that need only be compared, which is all that an overlay has
		overlayHandle = 0xf8  // OVL_FILEID_V1, which is made of a layer's handle and survives a copy-up
	)
	handle, mount, err := unix.NameToHandleAt(unix.AT_FDCWD, dir, atHandleFID)
	if err != nil {
		handle, mount, err = unix.NameToHandleAt(unix.AT_FDCWD, dir, 0)
	}
	var fs unix.Statfs_t
	if err != nil || unix.Statfs(dir, &fs) != nil {
		return "", 0
	}
	if fs.Type == unix.NFS_SUPER_MAGIC || fs.Type == unix.OVERLAYFS_SUPER_MAGIC && handle.Type() == overlayHandle {
		digest = fmt.Sprintf("%.16x", sha256.Sum256(handle.Bytes()))
	}
	return digest, mount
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
	switch {
	case id.Origin != "" && id.Origin == old.Origin:
		return false
	case id.Born != 0 && old.Born != 0:
		return id.Born != old.Born
	case id.Handle == "" || old.Handle == "" || id.Handle == old.Handle:
		return false
	}
	// A server that has moved gives every directory a new handle, so that alone proves nothing.
	return id.Origin != old.Origin || id.ParentHandle != "" && id.ParentHandle == old.ParentHandle
}

// setAside renames the home of an earlier project at this path, whose transcripts are not for
// this one, and returns the new name. It needs the home's lock, which goes with the home.
func (s *Session) setAside() (name string, err error) {
	name = s.name() + "-" + strings.ToLower(rand.Text()[:6])
	if err := os.Rename(s.Top, top(name)); err != nil {
		return "", err
	}
	// The directory may only have been restored from a backup, so this is now a named home, which is never pruned.
	return name, os.Remove(projectFile(top(name)))
}
