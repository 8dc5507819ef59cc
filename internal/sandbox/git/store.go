package git

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/repo"
)

// Store returns the directory in which we keep what we know of a project. Its first run makes it.
func Store(project string) string { return storeIn(files.Real(host.DataDir()), project) }

func storeIn(data, project string) string {
	return filepath.Join(data, "git", fmt.Sprintf("%.16x", sha256.Sum256([]byte(project))))
}

// newKeySearch returns one with the cache that all projects share.
func newKeySearch() repo.KeySearch {
	return repo.KeySearch{Cache: filepath.Join(host.DataDir(), "git", "searched")}
}

// ProjectFinder returns a function that gives the outermost directory
// at or above a path that has been a sandbox's project, or "".
func ProjectFinder() func(path string) string {
	data, known := host.DataDir(), map[string]string{"/": ""}
	var find func(string) string
	find = func(path string) string {
		project, isKnown := known[path]
		if !isKnown {
			if project = find(filepath.Dir(path)); project == "" && files.Exists(storeIn(data, path)) {
				project = path
			}
			known[path] = project
		}
		return project
	}
	return find
}
