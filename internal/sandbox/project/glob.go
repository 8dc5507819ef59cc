package project

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// Match returns the absolute paths that a mask matches, as of the last search, but none below another.
func (x *Index) Match(mask string) (found []string) {
	pattern := path.Base(mask)
	literal := pattern[strings.LastIndexAny(pattern, `*?]\`)+1:]
	consider := func(dir, base string) {
		if !strings.HasSuffix(base, literal) || base == "" {
			return
		}
		if name := path.Join(dir, base); spec.MaskMatches(mask, name) && !spec.Masked([]string{mask}, dir) {
			found = append(found, path.Join(x.root, name))
		}
	}
	for dir, d := range x.dirs {
		for _, entry := range d.names {
			if base, isDir := strings.CutSuffix(entry, "/"); isDir {
				consider(dir, base)
			}
		}
		if strings.Contains(d.files, literal+"/") {
			for base := range strings.SplitSeq(d.files, "/") {
				consider(dir, base)
			}
		}
	}
	slices.Sort(found)
	return found
}

// Shallowest returns at most n of the directories, as of the last search.
func (x *Index) Shallowest(n int) []string {
	dirs := slices.SortedFunc(maps.Keys(x.dirs), func(a, b string) int {
		return strings.Count(a, "/") - strings.Count(b, "/")
	})
	dirs = dirs[:min(n, len(dirs))]
	for i, dir := range dirs {
		dirs[i] = path.Join(x.root, dir)
	}
	return dirs
}
