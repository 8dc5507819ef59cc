package monitor

import (
	"os"
	"path/filepath"
	"testing"
)

func TestKillsAreCountedAfterTheCgroupIsGone(t *testing.T) {
	const gone = ""
	for name, c := range map[string]struct {
		// Each step has the container's count and its parent's, which was 5 at the start.
		steps [][2]string
		want  uint64
	}{
		"none":               {[][2]string{{"0", "5"}, {gone, "5"}}, 0},
		"seen":               {[][2]string{{"1", "6"}, {gone, "6"}}, 1},
		"the last is missed": {[][2]string{{"1", "6"}, {gone, "7"}}, 2},
		"never seen":         {[][2]string{{gone, "6"}}, 1},
		"a neighbour's":      {[][2]string{{"0", "7"}, {gone, "7"}}, 0},
		"no parent":          {[][2]string{{"1", gone}, {gone, gone}}, 1},
	} {
		dir := t.TempDir()
		write := func(counts [2]string) {
			for i, file := range []string{"own", "parent"} {
				if err := os.WriteFile(filepath.Join(dir, file), []byte(counts[i]), 0o600); err != nil {
					t.Fatal(err)
				}
			}
		}
		write(c.steps[0])
		k := oomKills{own: openCounter(dir, "own", ""), parent: openCounter(dir, "parent", ""), others: 5}
		var got uint64
		for _, step := range c.steps {
			write(step)
			got, _ = k.read()
		}
		if got != c.want {
			t.Errorf("%s: %d kills, want %d", name, got, c.want)
		}
	}
}
