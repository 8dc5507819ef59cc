package integration

import (
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

func TestInputFromAFileIsAFile(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u.Write("~/in", "hush\n1\n2\n3\n4\n")
		for _, start := range []string{"", "aisb-runtime sandbox -- ", "aisb-runtime exec " + detach(t, u) + " "} {
			u.Sh("{ read x; " + start + "sh -c 'head -n1 >/dev/null; head -n1'; echo then; cat; } <~/in").OK().
				Prints("2\nthen\n3\n4\n")
			u.Sh(start + "test -c /dev/stdin </dev/null").OK()
			if start != "" {
				u.Sh("{ read x; " + start + "sh -c 'cat /dev/stdin; echo x >/dev/stdin'; } <~/in; cat ~/in").
					Prints("1\n2\n3\n4\nhush\n1\n2\n3\n4\n")
			}
		}
	})
}

func TestOutputToTheProjectIsThatFile(t *testing.T) {
	u := lab.AsUser(t)
	u.Write("notes", "TODO\n")
	for _, start := range []string{"", "aisb-runtime sandbox -- "} {
		u.Sh("ulimit -f 99999; { echo TODO first; " + start + "grep -rsh TODO .; echo last; } >log; cat log").
			Prints("TODO first\nTODO\nlast\n")
	}
}

func TestOutputGivesNoAccessToItsFile(t *testing.T) {
	u := lab.AsUser(t)
	repository(u)
	const probe = " -- sh -c 'test -f /dev/stdout && echo file >&2 || echo pipe >&2' >>"
	u.Sh("touch ~/outside; echo hush >real; ln -s real .env; git init -q --bare bare; aisb-runtime sandbox" + probe + "README").Says("file\n")
	for _, rest := range []string{
		probe + "~/outside", probe + ".git/description", " --mask .env" + probe + ".env", " --review" + probe + "README",
		" --read-only" + probe + "README", " --mount ~/outside:$PWD/README" + probe + "README",
		" --mount $PWD/src" + probe + "src/main.c", probe + "bare/description",
	} {
		u.Sh("aisb-runtime sandbox" + rest).OK().Says("pipe\n")
	}
}
