package repo

import (
	"os/exec"
	"testing"
)

func TestTrackedInEachFormOfIndex(t *testing.T) {
	for _, form := range []string{"--index-version=2", "--index-version=4", "--split-index"} {
		top := t.TempDir()
		script := exec.Command("sh", "-ec", "git init -q; mkdir d; touch d/a d.b new; git add d d.b; git update-index "+form)
		script.Dir = top
		if output, err := script.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		isTracked := Tracked(top+"/d", top)
		for name, want := range map[string]bool{"d": true, "d/a": true, "d.b": true, "d/b": false, "new": false} {
			if isTracked(top+"/"+name) != want {
				t.Errorf("%s: %s is tracked: want %v", form, name, want)
			}
		}
	}
}
