//go:build slow

package integration

import (
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

func TestSlowKilledAtEveryStep(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		hits := killSweep(t, u, 2500)
		for _, what := range []string{
			theCaller, "hook seed", "gate serve", "monitor box",
			"while preparing", "while creating", "while fencing", "while created", "while running", "while deleting",
		} {
			if hits[what] == 0 {
				t.Errorf("the sweep missed %q", what)
			}
		}
	})
}

func TestSlowHundredAtOnce(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) { crowd(t, u, 100) })
}

func TestSlowThousandInARow(t *testing.T) { series(t, lab.AsRoot(t), 1000) }

func TestSlowAllMutants(t *testing.T) {
	for _, m := range mutants {
		t.Run(m.guard, m.check)
	}
}
