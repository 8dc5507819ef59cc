package integration

import (
	"os"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

func TestApplyGoesOnPastWhatItMayNotReplace(t *testing.T) {
	u := lab.AsUser(t)
	u.Write("theirs/file", "old\n")
	u.Sandbox("echo new | tee theirs/file z", "--review").OK()
	lab.Check(t, os.Chown(u.Path("theirs"), 0, 0))
	u.Run("review", "apply").Fails().Says("applied 1 change", "undo apply-", "may not replace", "theirs/file").
		Omits("changed while")
	u.Sh("cat theirs/file z").Prints("old\nnew\n")
	lab.Check(t, os.Chown(u.Path("theirs"), u.UID, u.UID))
	u.Run("review", "apply").OK()
	u.Sh("cat theirs/file").Prints("new\n")
}
