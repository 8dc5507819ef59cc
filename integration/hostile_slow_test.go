//go:build slow

package integration

import (
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

func TestSlowSiege(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		act := besiege(t, u)
		act("crowd", "5000").Prints("echoed 5000\nechoed 5000\none more answered\n")
		act("hoard", "5000").Prints("one more answered\n")
		act("drip", "15").Prints("quick answered\nslow answered\n")
	})
}

func TestSlowSiegeOfAnInspectedHost(t *testing.T) {
	act := besiege(t, lab.AsUser(t))
	act("hoard", "5000", "inspected.test")
	act("linger", "5000", "inspected.test").Prints("served some\n")
}
