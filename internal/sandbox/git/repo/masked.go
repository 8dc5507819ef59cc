package repo

import (
	"os"
	"path"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitdir"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// markMasked has the git inside take masked files for unchanged, where it would see them emptied.
// Most commands need skip-worktree for that, but in a sparse checkout git drops it from a file that is there.
func (t *Tree) markMasked(d Dir, entries []gitdir.Entry) {
	for _, e := range t.masked(d, entries, t.Masks) {
		e.Marks = gitdir.Marks{AssumeUnchanged: true, SkipWorktree: true}
	}
}

// HasMarks reports whether [Tree.IndexForSandbox] may mark an entry.
func (t *Tree) HasMarks() bool { return len(t.Masks)+len(t.stale) > 0 }

// Unmark takes back what [Tree.IndexForSandbox] did for some masks. original reads the index that it was given.
func (t *Tree) Unmark(d Dir, entries []gitdir.Entry, masks []string, original func() []gitdir.Entry) {
	masked := t.masked(d, entries, masks)
	if len(masked) == 0 {
		return
	}
	workTree := t.WorkTreeOf(d)
	for _, e := range masked {
		if e.AssumeUnchanged { // skip-worktree alone, on a new path, is a sparse checkout's
			e.Marks = gitdir.Marks{}
		}
		// Git compares whole seconds, and reads a file that is as new as the index. The git inside could not.
		if info, err := os.Lstat(path.Join(workTree, e.Path)); err == nil {
			e.Smudged = info.ModTime().UnixNano() != e.Modified
		}
	}
	for _, was := range original() {
		if e := masked[was.Path]; e != nil {
			e.Marks = was.Marks
		}
	}
}

// masked returns the merged entries whose files the masks hide or are stale, by their paths.
func (t *Tree) masked(d Dir, entries []gitdir.Entry, masks []string) map[string]*gitdir.Entry {
	if len(masks)+len(t.stale) == 0 {
		return nil
	}
	prefix, isInProject := strings.CutPrefix(t.WorkTreeOf(d)+"/", t.Project+"/")
	if !isInProject {
		return nil
	}
	found := map[string]*gitdir.Entry{}
	for i, e := range entries {
		if e.Stage == 0 && (spec.Masked(masks, prefix+e.Path) || t.stale[t.Project+"/"+prefix+e.Path]) {
			found[e.Path] = &entries[i]
		}
	}
	return found
}
