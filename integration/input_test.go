package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

func TestOversizedInputIsRefused(t *testing.T) {
	u := withStandIns(lab.AsUser(t))
	nested := func(n int) string { return strings.Repeat("[", n) + strings.Repeat("]", n) }
	var manyKeys strings.Builder
	for i := range 50_000 {
		fmt.Fprintf(&manyKeys, "[profile.p%d]\n", i)
	}
	for _, c := range []struct{ file, text, limit string }{
		{"b/config.json", strings.Repeat(" ", 17<<20), "limit of 16m"},
		{"b/config.json", `{"x":` + nested(1e6) + "}", "limit of 10000 levels"},
		{"p.toml", strings.Repeat("#", 2<<20), "larger than 1m"},
		{"p.toml", "allow = " + nested(4e5), "maximum of 10000 levels"},
		{"p.toml", strings.Repeat("a.", 4e5) + "a = 1", "limit of 5000 keys"},
		{"p.toml", manyKeys.String(), "limit of 5000 keys"},
		{piSettings, strings.Repeat(" ", 5<<20), "larger than 4 MiB"},
		{piSettings, `{"x":` + nested(1e6) + "}", "limit is 32 levels"},
	} {
		u.Write(c.file, c.text)
		args := map[string][]string{
			"b/config.json": {"run", "./b"},
			"p.toml":        {"sandbox", "--policy", "p.toml", "echo", "ran"},
			piSettings:      {"sandbox", "pi", "echo ran"},
		}[c.file]
		status := map[string]int{"run": 1, "sandbox": ownError}[args[0]]
		oneError(t, u.Run(args...).Exits(status).Says(c.limit))
	}
}

func TestPolicyFileAsEditorsSaveIt(t *testing.T) {
	u := lab.AsUser(t)
	const clean = "allow = [\n  'a.test',\n]\ntmp-size = '8m'\n[profile.x]\nno-agents = true\n"
	inspect := func(text string) lab.Result {
		return u.Run("inspect", "--json", "--profile", "x", "--policy", u.Write("~/p.toml", text)).OK()
	}
	want := inspect(clean).Shows("a.test", "8388608").Stdout
	for _, text := range []string{
		"\ufeff" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), strings.ReplaceAll(clean, "-", "_"),
	} {
		inspect(text).Prints(want)
	}
}
