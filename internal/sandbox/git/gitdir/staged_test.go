package gitdir

import "testing"

func TestMergeStaged(t *testing.T) {
	const (
		a, b, c  = "100644 aa 0\tf\x00", "100644 bb 0\tf\x00", "100644 cc 0\tf\x00"
		unmerged = "100644 aa 2\tf\x00100644 bb 3\tf\x00"
	)
	for _, want := range []struct {
		before, after, now, merged string
		conflict                   bool
	}{
		{a, b, a, b, false},
		{a, b, b, b, false},
		{a, b, c, b, true},
		{a, b, a + SkipWorktree, b + SkipWorktree, false},
		{a + AssumeUnchanged, a, c + AssumeUnchanged, c, false},
		{a, "", a + SkipWorktree, "", false},
		{a, unmerged, a + SkipWorktree, unmerged, false},
		{Intended, "", Intended, "", false},
		{Intended, "", a, a, false},
		{"", Intended, a, a, false},
		{"", a, Intended, a, false},
		{a, Intended, a, "", false},
		{a, Intended, "", "", false},
		{a, Intended, Intended, Intended, false},
	} {
		if merged, conflict := MergeStaged(want.before, want.after, want.now); merged != want.merged || conflict != want.conflict {
			t.Errorf("%#v: got %q, %v", want, merged, conflict)
		}
	}
}
