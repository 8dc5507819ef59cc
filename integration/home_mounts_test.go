package integration

import (
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

func TestMountedFileLeavesNothingInTheHome(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		mount := "--mount=" + u.Write("~/rc", "mine") + ":/home/sandbox/.config/rc"
		id := detach(t, u, mount)
		u.Sandbox("true").OK() // it must not take the mount point from under the other
		u.Run("exec", id, "cat", "/home/sandbox/.config/rc").OK().Prints("mine")
		u.Run("delete", "--force", id).OK()
		u.Sandbox("ls -A ~/.config | grep -x rc; touch ~/.config/rc").OK().Prints("")

		// An empty file of the sandbox's own stays.
		u.Sandbox("cat ~/.config/rc", mount).OK().Prints("mine")
		u.Sandbox("cat ~/.config/rc").OK().Prints("")
	})
}
