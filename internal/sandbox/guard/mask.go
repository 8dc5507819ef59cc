package guard

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

// Matches returns the host's files that a mask hides now. For a link, that is
// both the link and its target.
func (j *Job) Matches(mask string) []string { return j.match(mask, func(string, string) {}) }

// match tells search of each directory that it looks in, and for what.
func (j *Job) match(mask string, search func(dir, pattern string)) []string {
	found := []string{j.Project}
	for pattern := range strings.SplitSeq(mask, "/") {
		var below []string
		for _, dir := range found {
			dir = files.Real(dir)
			search(dir, pattern)
			entries, _ := os.ReadDir(dir + "/.") // what is no directory has none
			for _, entry := range entries {
				if matches(pattern, entry.Name()) {
					below = append(below, filepath.Join(dir, entry.Name()))
				}
			}
		}
		found = below
	}
	for _, path := range found {
		if target := files.Real(path); target != path && files.Exists(target) {
			search(filepath.Dir(target), filepath.Base(target))
			found = append(found, target)
		}
	}
	return found
}

func matches(pattern, name string) bool {
	matched, _ := filepath.Match(pattern, name) // a bad pattern is only a name
	return matched || pattern == name
}

// hide covers what the masks match, where it is not covered.
func (g *Guard) hide() error {
	var covers []cover
	for _, mask := range g.Masks {
		for _, path := range g.match(mask, func(dir, pattern string) { g.watcher.add(dir, pattern) }) {
			for _, inside := range g.inside(path) {
				if !g.inGitDir(path) && g.sandbox.shows(inside) {
					covers = append(covers, cover{Path: inside, Hide: true})
					g.say("%s was saved anew during the run, and could be read for a moment until it was masked again", g.name(path))
				}
			}
		}
	}
	return g.sandbox.cover(covers)
}
