package spec_test

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

var update = flag.Bool("update", false, "rewrite the table of keys in the manual")

func TestManual(t *testing.T) {
	const path, begin, end = "../../docs/policy.md", " -update -->\n", "<!-- end of keys -->"
	table := "| Key | Meaning | Default | As an annotation |\n|---|---|---|---|\n"
	for _, k := range spec.Keys() {
		tenant := cmp.Or(k.Tenant, "no")
		if k.SandboxOnly {
			tenant += " (sandbox only)"
		}
		name := strings.TrimSpace(k.Name + " " + k.Arg)
		table += fmt.Sprintf("| `%s` | %s | %s | %s |\n", name, strings.ReplaceAll(k.Help, "*", `\*`), k.Default,
			tenant)
	}

	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	before, rest, _ := strings.Cut(string(page), begin)
	got, after, _ := strings.Cut(rest, end)
	if *update {
		if err := os.WriteFile(path, []byte(before+begin+table+end+after), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if got != table {
		t.Errorf("%s does not match the policy table; run: go test ./pkg/spec -run TestManual -update", path)
	}
}
