package gitdir

import (
	"fmt"
	"strings"
)

// PathState is what an index has for one path. The zero value is nothing.
type PathState struct {
	// Stages has its entries, as git update-index -z --index-info takes them.
	Stages string
	// Intended is the entry of git add -N, which has no stages and which git update-index cannot make.
	Intended bool
	// Only a path that is there and not Unmerged has marks.
	Unmerged bool
	Marks
}

// ByPath returns the state of each path.
func ByPath(entries []Entry) map[string]PathState {
	states := make(map[string]PathState, len(entries))
	for _, e := range entries {
		s := PathState{Intended: e.Intended}
		if !e.Intended {
			s.Stages = states[e.Path].Stages + fmt.Sprintf("%o %x %d\t%s\x00", e.Mode, e.ID, e.Stage, e.Path)
			s.Unmerged = e.Stage != 0
			s = s.withMarks(e.Marks)
		}
		states[e.Path] = s
	}
	return states
}

func (s PathState) withMarks(marks Marks) PathState {
	s.Marks = marks
	if s.Stages == "" || s.Unmerged {
		s.Marks = Marks{}
	}
	return s
}

// MergeStaged makes a change from before to after in a path that may have changed since.
// Only the stages can conflict, and then the change wins.
func MergeStaged(before, after, now PathState) (merged PathState, conflict bool) {
	merged = now
	// An intention stages nothing, and can only be taken away.
	isWithdrawn := before.Intended && now.Intended && after == PathState{}
	if after.Stages != before.Stages || isWithdrawn {
		conflict = now.Stages != before.Stages && now.Stages != after.Stages
		merged = after
		merged.Intended = after.Intended && now.Intended
	}
	if after.Marks != before.Marks {
		return merged.withMarks(after.Marks), conflict
	}
	return merged.withMarks(now.Marks), conflict
}

// These are parts of a state's text. The marks are spelt as git update-index has them.
const (
	intended        = "intended\x00"
	assumeUnchanged = "--assume-unchanged"
	skipWorktree    = "--skip-worktree"
)

// Options returns those by which git update-index sets the marks.
func (m Marks) Options() (options []string) {
	if m.AssumeUnchanged {
		options = append(options, assumeUnchanged)
	}
	if m.SkipWorktree {
		options = append(options, skipWorktree)
	}
	return options
}

// Text returns the state as a checkpoint stores it.
func (s PathState) Text() string {
	if s.Intended {
		return intended
	}
	return s.Stages + strings.Join(s.Options(), "")
}

// ParsePathState reads what [PathState.Text] returns.
func ParsePathState(text string) PathState {
	if text == intended {
		return PathState{Intended: true}
	}
	end := strings.LastIndexByte(text, 0) + 1
	first, _, _ := strings.Cut(text, "\t")
	return PathState{
		Stages: text[:end], Unmerged: end > 0 && !strings.HasSuffix(first, " 0"),
		Marks: Marks{strings.Contains(text[end:], assumeUnchanged), strings.Contains(text[end:], skipWorktree)},
	}
}

// Texts returns the text of each state.
func Texts(states map[string]PathState) map[string]string {
	texts := make(map[string]string, len(states))
	for name, s := range states {
		texts[name] = s.Text()
	}
	return texts
}
