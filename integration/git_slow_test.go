//go:build slow

package integration

import (
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

func TestSlowGitInsideIsGit(t *testing.T) { compareGits(t, 200, 40) }

func TestSlowNewestGitInsideIsGit(t *testing.T) { compareNewestGits(t, 302, 40) }

func TestSlowKilledMonitorLeavesGitSound(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) { killMonitors(t, u, 60) })
}
