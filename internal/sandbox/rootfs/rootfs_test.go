package rootfs

import "testing"

func TestMergeAccounts(t *testing.T) {
	const ours = "sandbox:x:1000:\n"
	for theirs, added := range map[string]string{
		"":                             "",
		"root:x:0:":                    "root:x:0:\n",
		"node:x:1000:\nsandbox:x:7:\n": "",
		"# none\na:x:1:\nb:x:1:\n":     "a:x:1:\n",
		"1000:x:5:\n":                  "1000:x:5:\n",
	} {
		if got := mergeAccounts(ours, theirs); got != ours+added {
			t.Errorf("with %q: got %q", theirs, got)
		}
	}
}
