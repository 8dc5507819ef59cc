package timer

import (
	"slices"
	"testing"
)

func TestMembers(t *testing.T) {
	processes := map[int]process{
		1:  {parent: 0, session: 1},
		10: {parent: 1, session: 10},  // the command
		11: {parent: 1, session: 10},  // an orphan of it
		12: {parent: 11, session: 12}, // after setsid
		13: {parent: 12, session: 13}, // and once more
		20: {parent: 1, session: 20},  // another command
		21: {parent: 20, session: 21},
	}
	family := sessions{10: true}
	expect := func(want ...int) {
		t.Helper()
		if got := slices.Sorted(slices.Values(family.members(processes))); !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
	expect(10, 11, 12, 13)

	// A session stays known after SIGTERM has ended the parent that led to it.
	delete(processes, 12)
	processes[13] = process{parent: 1, session: 13}
	expect(10, 11, 13)
}
