package integration

import (
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

func TestWorktreeWhoseMainCheckoutLeftALink(t *testing.T) {
	lab.Each(t, func(_ *testing.T, u *lab.User) {
		repository(u)
		u.Sh(`git clone -q . ~/old && git -C ~/old worktree add -q ~/side && mv ~/old ~/new && ln -s new ~/old`).OK()
		side := u.In(u.Path("~/side"))
		side.Sh("git status -sb").OK().Prints("## side\n")
		side.Sandbox("git status -sb", "--review").OK().Prints("## side\n")
		side.Sandbox("git commit -q --allow-empty -m inside").OK()
		side.Sh("git log -1 --format=%s").Prints("inside\n")
	})
}

func TestMountOverANestedRepository(t *testing.T) {
	lab.Each(t, func(_ *testing.T, u *lab.User) {
		repository(u)
		u.Sh("git init -q nest && mkdir ~/other && touch ~/other/theirs").OK()
		const plant = "ls -A nest; echo x >nest/.git/hooks/pre-commit; true"
		other := u.Path("~/other") + ":" + u.Path("nest")
		u.Sandbox(plant, "--mount", other).OK().Prints("theirs\n")
		u.Sandbox(plant, "--mount", other, "--review").OK().Prints("theirs\n")

		// A mount that shows the repository itself still gets the view.
		u.Sandbox(plant+"; cat nest/.git/hooks/pre-commit", "--mount", u.Path("nest")+":rw").OK().Prints(".git\nx\n")
		u.Sh("test ! -e nest/.git/hooks/pre-commit").OK()
	})
}
