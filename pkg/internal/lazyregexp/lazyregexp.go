// Package lazyregexp compiles a pattern at its first use. Each start of a container
// boots our binary several times, and most of those processes match nothing.
package lazyregexp

import (
	"regexp"
	"sync"
)

// New returns a function that returns the compiled pattern, and panics if that is not valid.
func New(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}
