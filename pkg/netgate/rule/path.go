package rule

import (
	"errors"
	"net/url"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const everyPath = "/**"

func checkPattern(pattern string) error {
	if strings.ContainsAny(pattern, "?#") {
		return errors.New("a rule cannot match a query or a fragment\n" +
			"hint: end it with the path, as in example.com/docs/**")
	}
	if doubt := ambiguity(pattern); doubt != "" {
		return errors.New("the path has " + doubt + "\nhint: write it plainly, as in example.com/docs/**")
	}
	for segment := range strings.SplitSeq(pattern, "/") {
		if segment != "**" && strings.Contains(segment, "**") {
			return errors.New("** stands only for whole segments\n" +
				"hint: write /docs/**, or /docs* to match within one segment")
		}
	}
	return nil
}

// ambiguity names what in a path could lead a server anywhere, or is empty.
func ambiguity(path string) string {
	decoded, err := url.PathUnescape(path)
	switch {
	case !strings.HasPrefix(path, "/"):
		return "no leading slash"
	case err != nil || !utf8.ValidString(decoded):
		return "a broken encoding"
	case hasEscape(decoded):
		return "a double encoding"
	case strings.Contains(path, "#") || strings.Contains(decoded, `\`) ||
		strings.ContainsFunc(decoded, unicode.IsControl):
		return "a backslash, a # or a control character"
	}
	for segment := range strings.SplitSeq(decoded, "/") {
		// Servlet containers drop a ";parameter", and Windows drops final spaces.
		name, _, _ := strings.Cut(segment, ";")
		name = strings.TrimRight(name, " ")
		if name == "." || name == ".." {
			return "a dot segment"
		}
	}
	return ""
}

func hasEscape(s string) bool {
	const hex = "0123456789abcdefABCDEF"
	return slices.ContainsFunc(strings.Split(s, "%")[1:], func(rest string) bool {
		return len(rest) >= 2 && strings.Trim(rest[:2], hex) == ""
	})
}

// A reading is a set of the liberties that a server may take with a path.
type reading int

const (
	decodesSlashes reading = 1 << iota
	dropsParameters
	mergesSlashes
	readings // how many there are
)

// segments decodes a path that has no ambiguity. A final slash makes no difference.
func (how reading) segments(path string) []string {
	var out []string
	for raw := range strings.SplitSeq(strings.TrimSuffix(path, "/"), "/") {
		decoded, _ := url.PathUnescape(raw)
		parts := []string{decoded}
		if how&decodesSlashes != 0 {
			parts = strings.Split(decoded, "/")
		}
		for _, part := range parts {
			if how&dropsParameters != 0 {
				part, _, _ = strings.Cut(part, ";")
			}
			if part != "" || how&mergesSlashes == 0 {
				out = append(out, part)
			}
		}
	}
	return out
}

// matchingReadings counts the readings in which a path matches, segment by segment.
func matchingReadings(pattern, path string, match func(p, segment string) bool) (n reading) {
	for how := range readings {
		if glob(how.segments(pattern), how.segments(path), "**", match) {
			n++
		}
	}
	return n
}

// withoutDots removes the segments that are a plain ".". Most servers do, and apt sends
// one to a flat repository. They lead nowhere else, so a path is judged with and without them.
func withoutDots(path string) string {
	for strings.Contains(path, "/./") {
		path = strings.ReplaceAll(path, "/./", "/")
	}
	return path
}

func mustMatch(pattern, path string) bool {
	if short := withoutDots(path); short != path && !mustMatch(pattern, short) {
		return false
	}
	return matchingReadings(pattern, path, matchSegment) == readings
}

func mayMatch(pattern, path string) bool {
	if short := withoutDots(path); short != path && mayMatch(pattern, short) {
		return true
	}
	return matchingReadings(pattern, path, func(p, segment string) bool {
		return matchSegment(strings.ToLower(p), strings.ToLower(segment))
	}) > 0
}

func matchSegment(pattern, segment string) bool {
	return glob([]byte(pattern), []byte(segment), '*', func(a, b byte) bool { return a == b })
}

// glob matches items against a pattern in which star stands for any run of them.
// Only the last star is ever retried, so no input takes exponential time.
func glob[T comparable](pattern, items []T, star T, match func(p, item T) bool) bool {
	p, afterStar, resume := 0, -1, 0
	for i := 0; i < len(items); {
		switch {
		case p < len(pattern) && pattern[p] == star:
			p++
			afterStar, resume = p, i
		case p < len(pattern) && match(pattern[p], items[i]):
			p++
			i++
		case afterStar >= 0:
			resume++
			p, i = afterStar, resume
		default:
			return false
		}
	}
	return !slices.ContainsFunc(pattern[p:], func(rest T) bool { return rest != star })
}
