package review

import (
	"path/filepath"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/ignore"
)

// MarkIgnored sets IgnoredIn, by the rules that would hold once all the changes are applied.
func (r *Review) MarkIgnored(changes []Change) {
	changed := map[string]*file{}
	for _, c := range changes {
		if filepath.Base(c.abs) == ignore.File {
			changed[c.abs] = c.result
		}
	}
	type directory struct {
		ignore.Scope
		ignoredIn string
	}
	dirs := map[string]directory{}
	var enter func(dir string) directory
	enter = func(dir string) directory {
		d, known := dirs[dir]
		if known {
			return d
		}
		if dir == r.Project() {
			d.Scope = ignore.Around(dir)
		} else if d = enter(filepath.Dir(dir)); d.ignoredIn == "" && d.Match(dir, true) {
			d.ignoredIn = strings.TrimPrefix(dir, r.Project()+"/")
		}
		if d.ignoredIn == "" {
			d.Scope = enterScope(d.Scope, dir, changed[dir+"/"+ignore.File])
		}
		dirs[dir] = d
		return d
	}
	for i, c := range changes {
		dir := filepath.Dir(c.abs)
		if c.Type == Directory {
			dir = c.abs
		}
		if !c.InGit && filepath.IsLocal(c.Path) {
			if d := enter(dir); d.ignoredIn != "" && (c.Type == Directory || !d.Tracks(c.abs)) {
				changes[i].IgnoredIn = d.ignoredIn
			}
		}
	}
}

func enterScope(scope ignore.Scope, dir string, changed *file) ignore.Scope {
	if ignore.IsTop(dir) {
		scope = ignore.Of(dir)
	}
	if changed == nil {
		return scope.Enter(dir)
	}
	text, _, _ := changed.side(ignore.File).Text() // then it ignores nothing
	scope.Rules = scope.With(dir, text)
	return scope
}
