package gitdir

import (
	"fmt"
	"strings"
)

// The marks that a path can have, as git update-index spells them.
const (
	AssumeUnchanged = "--assume-unchanged"
	SkipWorktree    = "--skip-worktree"
)

// Intended stands for the entry of git add -N, which git update-index cannot make.
const Intended = "intended\x00"

// ByPath has the stages of each path, as git update-index takes them, and then its marks.
func ByPath(entries []Entry) map[string]string {
	lines := make(map[string]string, len(entries))
	for _, e := range entries {
		if e.Intended {
			lines[e.Path] = Intended
			continue
		}
		lines[e.Path] += fmt.Sprintf("%o %x %d\t%s\x00", e.Mode, e.ID, e.Stage, e.Path)
		if e.AssumeUnchanged && e.Stage == 0 {
			lines[e.Path] += AssumeUnchanged
		}
		if e.SkipWorktree && e.Stage == 0 {
			lines[e.Path] += SkipWorktree
		}
	}
	return lines
}

// CutMarks splits a value of [ByPath].
func CutMarks(staged string) (stages, marks string) {
	end := strings.LastIndexByte(staged, 0) + 1
	return staged[:end], staged[end:]
}

// MergeStaged makes a change from before to after in a value of [ByPath] that may have changed since.
// Only the stages can conflict, and then the change wins.
func MergeStaged(before, after, now string) (merged string, conflict bool) {
	oldStages, oldMarks := CutMarks(before)
	newStages, newMarks := CutMarks(after)
	stages, marks := CutMarks(now)
	// An intention stages nothing, and can only be taken away.
	same := func(a, b string) bool { return strings.TrimPrefix(a, Intended) == strings.TrimPrefix(b, Intended) }
	if !same(newStages, oldStages) || stages == oldStages && newStages == "" {
		conflict = !same(stages, oldStages) && !same(stages, newStages)
		if stages != newStages {
			stages = strings.TrimPrefix(newStages, Intended)
		}
	}
	if newMarks != oldMarks {
		marks = newMarks
	}
	if _, rest, _ := strings.Cut(stages, " "); !strings.HasPrefix(strings.TrimLeft(rest, "0123456789abcdef"), " 0\t") {
		return stages, conflict // git marks only a path that is there, and merged
	}
	return stages + marks, conflict
}
