package files

import "testing"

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
