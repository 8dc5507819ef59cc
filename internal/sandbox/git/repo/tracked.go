package repo

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitdir"
)

// Tracked returns a test of whether the repository around dir, up to top, tracks a file.
func Tracked(dir, top string) func(file string) bool {
	for !files.Exists(dir+"/.git") && dir != top && dir != "/" {
		dir = filepath.Dir(dir)
	}
	paths := ReadTracked(Resolve(dir + "/.git"))
	return func(file string) bool { return paths.Has(strings.TrimPrefix(file, dir+"/")) }
}

// Paths are those of an index, sorted.
type Paths []string

// Has reports whether they include a file, or anything in a directory.
func (p Paths) Has(name string) bool {
	if _, found := slices.BinarySearch(p, name); found {
		return true
	}
	i, _ := slices.BinarySearch(p, name+"/")
	return i < len(p) && strings.HasPrefix(p[i], name+"/")
}

// ReadTracked returns what a git directory tracks, which is nothing if its index cannot be read.
func ReadTracked(gitDir string) Paths {
	dir, err := OpenLayer(gitDir)
	if err != nil {
		return nil
	}
	defer dir.Close()
	paths, isPartial := readPaths(dir, gitdir.Index)
	if !isPartial {
		return paths
	}
	entries, _ := dir.List("") // then the shared part of a split index is missed
	for _, e := range entries {
		if strings.HasPrefix(e.Name(), "sharedindex.") {
			shared, _ := readPaths(dir, e.Name())
			paths = append(paths, shared...)
		}
	}
	slices.Sort(paths)
	return paths
}

func readPaths(dir Layer, name string) (paths Paths, isPartial bool) {
	data, _ := dir.ReadFile(name) // then it tracks nothing
	for _, hash := range []gitdir.Hash{gitdir.SHA1, gitdir.SHA256} {
		if index, err := gitdir.ReadIndex(data, hash); err == nil {
			paths = make(Paths, len(index.Entries))
			for i, e := range index.Entries {
				paths[i] = e.Path
			}
			return paths, index.Partial
		}
	}
	return nil, false
}
