package engines

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

var (
	// block matches a block of sh or toml, and the block of text right after it.
	block = regexp.MustCompile("(?s)```(sh|toml)\n(.*?)```\n(?:\n```text\n(.*?)```)?")
	// inLab gives the manual's hosts the names that the lab serves.
	inLab = strings.NewReplacer("example.com", "a.test", "example.org", "b.test")
)

// followManual does what a page of docs/ says. A block of toml is the host's
// configuration. A block of sh must succeed or, if the page shows its output,
// print that; "…" stands for anything. Blocks that do not apply are left out.
func followManual(t *testing.T, u *lab.User, page string, applies func(script string) bool) {
	t.Helper()
	for _, name := range []string{"runtimeclass.yaml", "pod.yaml", "job.yaml"} {
		u.Write("deploy/"+name, inLab.Replace(u.Read(lab.InCheckout(t, "deploy/"+name))))
	}
	text, err := os.ReadFile(lab.InCheckout(t, "docs/"+page))
	lab.Check(t, err)
	blocks := block.FindAllStringSubmatch(inLab.Replace(string(text)), -1)
	if len(blocks) == 0 {
		t.Fatalf("%s has no commands", page)
	}
	for _, b := range blocks {
		switch kind, body, output := b[1], b[2], b[3]; {
		case kind == "toml":
			setPolicy(t, body)
		case !applies(body):
		case output == "":
			u.Sh("set -e\n" + body).OK()
		default:
			u.Sh("set -e; exec 2>&1\n" + body).
				Shows(strings.FieldsFunc(output, func(r rune) bool { return r == '\n' || r == '…' })...)
		}
	}
}
