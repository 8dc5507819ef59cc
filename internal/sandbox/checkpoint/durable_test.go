package checkpoint

import (
	"strings"
	"testing"
)

func TestSyncfsOnlyForManyFilesOnAQuietMachine(t *testing.T) {
	const mib = 1 << 20
	for _, c := range []struct {
		count       int
		size, dirty int64
		want        bool
	}{
		{0, 0, 0, false},
		{3, mib, mib, false},
		{100, mib, 2 * mib, true},
		{100, mib, 1000 * mib, false},
		{100, 999 * mib, 1000 * mib, true},
		{50_000, 200 * mib, 1000 * mib, true},
	} {
		if got := isSyncfsCheaper(c.count, c.size, func() int64 { return c.dirty }); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

// A power cut can leave a file at its full length without its content, which no later start would notice.
func TestObjectIsNotFoundBeforeItIsOnTheDisk(t *testing.T) {
	t.Setenv("XDG_DATA_HOME", t.TempDir())
	s, err := Open(t.TempDir())
	check(t, err)
	defer s.Close()
	sum, size, err := s.put(strings.NewReader("content"), 7)
	check(t, err)
	if s.has(sum, size) {
		t.Error("it has its name already")
	}
	check(t, s.commit())
	if !s.has(sum, size) {
		t.Error("it is missing")
	}
}
