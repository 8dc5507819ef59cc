package repo

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitdir"
)

// noteStale names the read-only files for which the index has changed. Git warns that it cannot replace such
// a file, and goes on. The next commit of all files would revert it, so from now on it is marked like a masked one.
func (t *Tree) noteStale(d Dir, old func() []gitdir.Entry, entries []gitdir.Entry) {
	workTree := t.WorkTreeOf(d)
	readOnly := slices.DeleteFunc(slices.Clone(t.Frozen), func(file string) bool {
		return !strings.HasPrefix(file, workTree+"/")
	})
	if workTree == "" || len(readOnly) == 0 {
		return
	}
	frozenOf := func(all []gitdir.Entry) map[string]gitdir.PathState {
		return gitdir.ByPath(slices.DeleteFunc(slices.Clone(all), func(e gitdir.Entry) bool {
			return !slices.ContainsFunc(readOnly, func(top string) bool {
				return files.Within(e.Path, top[len(workTree)+1:])
			})
		}))
	}
	before, after := frozenOf(old()), frozenOf(entries)
	for name, was := range before {
		if is := after[name]; is.Stages != was.Stages || is.Intended != was.Intended {
			t.Notify(ReadOnlyNotice(name))
		}
	}
	for name, is := range after {
		if is.Stages != before[name].Stages && t.CouldNotWrite != nil && t.CouldNotWrite(name) {
			t.stale[workTree+"/"+name] = true
		}
	}
}

// noteMarks tells of new marks, since the host's git status would not show a change to such a file.
func (t *Tree) noteMarks(d Dir, old func() []gitdir.Entry, entries []gitdir.Entry) {
	isMarked := func(e gitdir.Entry) bool { return e.AssumeUnchanged || e.SkipWorktree }
	if !slices.ContainsFunc(entries, isMarked) {
		return
	}
	wasMarked := map[string]bool{}
	for _, e := range old() {
		wasMarked[e.Path] = isMarked(e)
	}
	// In a sparse checkout of its own, the host's git drops skip-worktree from any file that is there.
	isSparse := sync.OnceValue(func() bool {
		value, _ := t.Git(d, "", "config", "--bool", "core.sparseCheckout") // then it is not set
		return string(value) == "true\n"
	})
	for _, e := range entries {
		if isMarked(e) && !wasMarked[e.Path] && (e.AssumeUnchanged || !isSparse()) {
			t.Notify(fmt.Sprintf("the sandbox marked %.200q, so that git status does not show changes to it\n"+
				"hint: git ls-files -v has h or S for each such file; "+
				"git update-index --no-assume-unchanged or --no-skip-worktree clears that", e.Path))
			return
		}
	}
}
