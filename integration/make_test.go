package integration

import (
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

func TestAMakeInsideFollowsTheOneOutside(t *testing.T) {
	u := lab.AsUser(t)
	u.Write("Makefile", "all:\n\taisb-runtime sandbox $(FLAGS) -- $(MAKE) -f inner.mk\n")
	u.Write("inner.mk", "MODE = debug\nall:\n\techo $(MODE) >made\n")
	u.Sh("make -n -j2 && ls").OK().Shows("echo debug").Omits("\nmade", "jobserver", "MAKEFLAGS")
	u.Sh("make -s MODE=release; cat made").Prints("debug\n").Says("--env MAKEFLAGS")
	u.Sh("make -s MODE=release FLAGS=--env=MAKEFLAGS; cat made").Prints("release\n")
}
