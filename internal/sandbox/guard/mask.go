package guard

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/project"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// Matches returns the host's files that a mask hides. For a link, that is both the link and its
// target. It looks only once, since a plan asks several times and a search of the index is slow.
func (j *Job) Matches(mask string) []string {
	found, isKnown := j.matched[mask]
	if !isKnown {
		if j.matched == nil {
			j.matched = map[string][]string{}
		}
		found = j.match(mask, func(string, string) {})
		j.matched[mask] = found
	}
	return slices.Clone(found)
}

func isDeep(mask string) bool { return strings.Contains(mask, spec.AnyDepth) }

// SearchFor brings the index up to date, if one of the masks needs it.
func (j *Job) SearchFor(masks []string) error {
	if j.Project == "" || !slices.ContainsFunc(masks, isDeep) {
		return nil
	}
	if j.Index == nil {
		j.Index = project.Load(j.Project, j.IndexFile)
	}
	_, err := j.Index.Search(func(dir string) bool { return slices.Contains(j.GitDirs, dir) })
	return err
}

// match tells search of each directory that it looks in, and for what.
func (j *Job) match(mask string, search func(dir, pattern string)) (found []string) {
	if isDeep(mask) {
		found = j.Index.Match(mask)
		for _, path := range found {
			search(filepath.Dir(path), filepath.Base(mask))
		}
	} else {
		found = j.matchByLevel(mask, search)
	}
	for _, path := range found {
		if target := files.Real(path); target != path && files.Exists(target) {
			search(filepath.Dir(target), filepath.Base(target))
			found = append(found, target)
		}
	}
	return found
}

func (j *Job) matchByLevel(mask string, search func(dir, pattern string)) []string {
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
	return found
}

func matches(pattern, name string) bool {
	matched, _ := filepath.Match(pattern, name) // a bad pattern is only a name
	return matched || pattern == name
}

// hide covers what the masks match, where it is not covered.
func (g *Guard) hide() error {
	if !slices.ContainsFunc(g.Masks, isDeep) {
		return g.hideKnown()
	}
	// A file that was saved anew must not wait for the search.
	if g.Index != nil {
		if err := g.hideKnown(); err != nil {
			return err
		}
	}
	if err := g.SearchFor(g.Masks); err != nil {
		return err
	}
	err := g.hideKnown()
	if g.watcher != nil && !g.watchesTop { // later searches cover the rest
		g.watchesTop = true
		for _, mask := range slices.DeleteFunc(slices.Clone(g.Masks), func(mask string) bool { return !isDeep(mask) }) {
			for _, dir := range g.Index.Shallowest(maxWatches / 4) {
				g.watcher.add(dir, filepath.Base(mask))
			}
		}
	}
	return err
}

func (g *Guard) hideKnown() error {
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
