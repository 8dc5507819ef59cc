package launch

import (
	"strings"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
)

func TestSavingKeepsTheFile(t *testing.T) {
	const table = "[project.\"/home/me/app\"]\n"
	for before, want := range map[string]string{
		"":                           table + `allow = ["b.test"]` + "\n",
		"# mine\nmemory = '1g' # ok": "# mine\nmemory = '1g' # ok\n\n" + table + `allow = ["b.test"]` + "\n",
		"[profile.p]\nallow = []\n":  "[profile.p]\nallow = []\n\n" + table + `allow = ["b.test"]` + "\n",

		table + "  cpus = 1 # few\n[preset]\n": table + "  cpus = 1 # few\n  allow = [\"b.test\"]\n[preset]\n",
		table + "allow = [] # none\n":          table + "allow = [\"b.test\"] # none\n",
		table + "allow = [ # none\n]\n":        table + "allow = [\"b.test\" # none\n]\n",
		table + "Allow = ['a.test'] # one\n":   table + "Allow = ['a.test', \"b.test\"] # one\n",
		table + "allow = 'a.test' # one\n":     table + "allow = ['a.test', \"b.test\"] # one\n",
		table + "allow = ['b.test']\n":         table + "allow = ['b.test']\n",
		table + "allow = 'b.test'\n":           table + "allow = 'b.test'\n",

		table + "allow = [\n  'a.test', # why\n]\n":   table + "allow = [\n  'a.test', # why\n  \"b.test\",\n]\n",
		table + "allow = [\n\t'a.test' # x, y\n]\n":   table + "allow = [\n\t'a.test', # x, y\n\t\"b.test\",\n]\n",
		table + "allow = [\n  'a.test'\n  ,\n]\n":     table + "allow = [\n  'a.test', \"b.test\"\n  ,\n]\n",
		"[project.'~/app/']\nallow = ['a.test']\n":    "[project.'~/app/']\nallow = ['a.test', \"b.test\"]\n",
		"[project]\n'~/app'.allow = ['a.test'] # x\n": "[project]\n'~/app'.allow = ['a.test', \"b.test\"] # x\n",
	} {
		for _, save := range []func(string) string{
			func(s string) string { return s },
			func(s string) string { return "\ufeff" + strings.ReplaceAll("# Windows\n"+s, "\n", "\r\n") },
		} {
			want := save(want)
			if before == "" && save("") != "" {
				want = strings.Replace(want, "\r\n", "\r\n\r\n", 1) // a new table follows a blank line
			}
			f := host.PolicyFile{Path: "/c.toml", Data: []byte(save(before))}
			if got, err := withRules(f, "/home/me/app", "/home/me", []string{"b.test"}); got != want || err != nil {
				t.Errorf("%q became %q, %v; want %q", f.Data, got, err, want)
			}
		}
	}
}

func TestSavingRefusesWhatItCannotKeep(t *testing.T) {
	for before, want := range map[string]string{
		"allow = [\n":                           "/c.toml:",
		"alow = 'a.test'":                       "unknown key",
		"project = '/app'":                      "cannot change",
		"project = {'/app' = {allow = ['a']}}":  "cannot change",
		"[project]\n'/app' = {memory = '1g'}\n": "cannot change",
	} {
		_, err := withRules(host.PolicyFile{Path: "/c.toml", Data: []byte(before)}, "/app", "/home/me", []string{"b.test"})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v", before, err)
		}
	}
}
