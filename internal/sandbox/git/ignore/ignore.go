// Package ignore matches paths as gitignore(5) describes.
package ignore

import (
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// Rules are the patterns in force in a directory. Nil has none.
type Rules struct {
	outer *Rules
	// prefix is the directory that the patterns start from, with a slash.
	prefix   string
	patterns []pattern
}

type pattern struct {
	glob string
	// literal is the longest end of glob that has no wildcard.
	literal                     string
	negated, onlyDirs, anchored bool
}

// With adds the patterns of a file, which apply below dir and take precedence.
func (r *Rules) With(dir string, text []byte) *Rules {
	inner := &Rules{outer: r, prefix: strings.TrimSuffix(dir, "/") + "/"}
	for line := range strings.Lines(strings.TrimPrefix(string(text), "\ufeff")) {
		if p, ok := parse(strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r")); ok {
			inner.patterns = append(inner.patterns, p)
		}
	}
	if len(inner.patterns) == 0 {
		return r
	}
	return inner
}

// Git has no alternatives in braces.
var braces = strings.NewReplacer(`\\`, `\\`, `\{`, `\{`, `\}`, `\}`, "{", `\{`, "}", `\}`)

// maxStars bounds the time that one match can take.
const maxStars = 8

func parse(line string) (p pattern, ok bool) {
	for strings.HasSuffix(line, " ") && !strings.HasSuffix(line, `\ `) {
		line = line[:len(line)-1]
	}
	if line == "" || line[0] == '#' || strings.Count(line, "*") > maxStars {
		return p, false
	}
	line, p.negated = strings.CutPrefix(line, "!")
	line, p.onlyDirs = strings.CutSuffix(line, "/")
	p.anchored = strings.Contains(line, "/")
	if strings.HasSuffix(line, "/**") { // what is inside, and not the directory itself
		line += "/*"
	}
	p.glob = braces.Replace(strings.TrimPrefix(line, "/"))
	p.literal = p.glob[strings.LastIndexAny(p.glob, `*?]\/`)+1:]
	return p, doublestar.ValidatePattern(p.glob)
}

// Match reports whether a path is ignored, given that its directory is not.
func (r *Rules) Match(path string, isDir bool) bool {
	base := path[strings.LastIndexByte(path, '/')+1:]
	for ; r != nil; r = r.outer {
		for _, p := range slices.Backward(r.patterns) {
			name := base
			if p.anchored {
				name = strings.TrimPrefix(path, r.prefix)
			}
			if (isDir || !p.onlyDirs) && strings.HasSuffix(name, p.literal) && doublestar.MatchUnvalidated(p.glob, name) {
				return !p.negated
			}
		}
	}
	return false
}
