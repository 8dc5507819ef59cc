package integration

import (
	"strings"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

func TestKeyInALargeHookStaysOut(t *testing.T) {
	eachForm(t, func(_ *testing.T, u *lab.User) {
		next, _ := madeUpTokens()
		key, other := next(), next()
		hook := func(word string) string {
			return "#!/bin/sh\n" + strings.Repeat("# a line of a bundled library\n", 20_000) + "echo telling with " + word + " >&2\n"
		}
		const commit = "git commit -q --allow-empty -m m"
		// The second run has the result of the first one's search.
		hides := func(key string, flags ...string) {
			for range 2 {
				u.Sandbox(commit, flags...).OK().Says("telling with REDACTED").Omits(key)
			}
		}
		u.Write(".git/hooks/post-commit", hook(key))
		u.Sh(commit).OK().Says(key)
		hides(key)
		hides(key, "--temp", "--from", ".")

		u.Write("~/hooks/post-commit", hook("nothing"))
		u.Sh("git config --global core.hooksPath ~/hooks; cp /bin/sh ~/hooks/helper; truncate -s +1M ~/hooks/helper").OK()
		u.Sandbox(commit + " && $(git config core.hooksPath)/helper -c 'echo compiled'").OK().
			Says("telling with nothing").Prints("compiled\n")
		u.Write("~/hooks/post-commit", hook(other))
		u.Sh(commit).OK().Says(other)
		hides(other)
		u.Sandbox("true").OK().Says("post-commit", "looks like a key")
		u.Sh("grep -rlF -e " + key + " -e " + other + " ~/.local").Prints("")
	})
}
