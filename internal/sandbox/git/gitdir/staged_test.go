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
		{a, b, a + skipWorktree, b + skipWorktree, false},
		{a + assumeUnchanged, a, c + assumeUnchanged, c, false},
		{a, "", a + skipWorktree, "", false},
		{a, unmerged, a + skipWorktree, unmerged, false},
		{intended, "", intended, "", false},
		{intended, "", a, a, false},
		{"", intended, a, a, false},
		{"", a, intended, a, false},
		{a, intended, a, "", false},
		{a, intended, "", "", false},
		{a, intended, intended, intended, false},
	} {
		merged, conflict := MergeStaged(ParsePathState(want.before), ParsePathState(want.after), ParsePathState(want.now))
		if merged.Text() != want.merged || conflict != want.conflict {
			t.Errorf("%#v: got %q, %v", want, merged.Text(), conflict)
		}
	}
}
