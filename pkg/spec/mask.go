package spec

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// ParseMask reads a pattern relative to the project.
func ParseMask(s string) (string, error) {
	clean := path.Clean(s)
	for strings.HasSuffix(clean, "/**") { // a directory is hidden with all that is in it
		clean = path.Dir(clean)
	}
	isMisplaced := func(name string) bool { return name != AnyDepth && strings.Contains(name, AnyDepth) }
	if clean == AnyDepth || slices.ContainsFunc(strings.Split(clean, "/"), isMisplaced) {
		return "", fmt.Errorf("%q: ** stands for any number of directories, and needs a name beside it\n"+
			"hint: write it between slashes, as in **/.env or config/**/*.pem", s)
	}
	if _, err := path.Match(clean, ""); err != nil || !filepath.IsLocal(clean) || clean == "." {
		return "", fmt.Errorf("%q is not a path in the project\n"+
			"hint: write it from the top of the project, as in .env, config/keys or *.pem", s)
	}
	return clean, nil
}

// Masked reports whether a mask hides the path, which is relative to the project.
func Masked(masks []string, name string) bool {
	for ; name != "." && name != "/"; name = path.Dir(name) {
		for _, mask := range masks {
			if MaskMatches(mask, name) {
				return true
			}
		}
	}
	return false
}

// AnyDepth is the name in a mask that stands for any number of directories.
const AnyDepth = "**"

// MaskMatches reports whether a mask matches the path itself. A name that is no pattern matches as it is.
func MaskMatches(mask, name string) bool {
	pattern, deeper, hasDeeper := strings.Cut(mask, "/")
	first, rest, hasRest := strings.Cut(name, "/")
	if pattern == AnyDepth && hasDeeper {
		return MaskMatches(deeper, name) || hasRest && MaskMatches(mask, rest)
	}
	if hasDeeper != hasRest {
		return false
	}
	matched, _ := path.Match(pattern, first) // ParseMask admits no bad pattern
	return (matched || pattern == first) && (!hasRest || MaskMatches(deeper, rest))
}

// masksBelow returns the masks that match, from a directory, what mask matches in it.
func masksBelow(mask, dir string) []string {
	if dir == "" {
		return []string{mask}
	}
	pattern, deeper, hasDeeper := strings.Cut(mask, "/")
	first, rest, _ := strings.Cut(dir, "/")
	switch {
	case !hasDeeper:
		return nil
	case pattern == AnyDepth:
		return append(masksBelow(mask, rest), masksBelow(deeper, dir)...)
	case MaskMatches(pattern, first):
		return masksBelow(deeper, rest)
	}
	return nil
}
