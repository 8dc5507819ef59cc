package seed

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestUnchangedPackagesAreNotSearchedAgain(t *testing.T) {
	p := newAgentPair(t, Claude())
	p.host("plugins/cache/m/p/1/.env", "A=b")
	h := Host{Home: p.home, Mounted: p.agent.Shown(p.Dir)}
	b, err := p.agent.Load(h)
	p.check(err)
	h.Scans = Scans{h.Mounted[0]: strings.Replace(b.Scanned[h.Mounted[0]], "may hold keys", "REMEMBERED", 1)}
	b, err = p.agent.Load(h)
	p.check(err)
	p.wantIn(fmt.Sprint(b.LeftOut), "REMEMBERED")
	p.host("plugins/cache/m/p/1/conf/own.yaml", "token: "+madeUpKey)
	b, err = p.agent.Load(h)
	p.check(err)
	p.wantIn(fmt.Sprint(b.LeftOut), "REMEMBERED", "own.yaml, since it has a key")
	p.host("plugins/cache/m/p/1/.env", "A=changed")
	b, err = p.agent.Load(h)
	p.check(err)
	p.wantIn(fmt.Sprint(b.LeftOut), ".env, since it may hold keys", "own.yaml, since it has a key")
}

func TestAPluginsGuardIsNotHidden(t *testing.T) {
	p := newAgentPair(t, Claude())
	p.host("settings.json", `{"enabledPlugins": {"p@m": true}}`)
	p.host("plugins/installed_plugins.json", `{"plugins": {"p@m": [{"installPath": "`+p.Dir+`/plugins/cache/p"}]}}`)
	guard := hookSettings("PreToolUse", "check -a hunter2")
	p.host("plugins/cache/p/hooks/hooks.json", guard)
	p.seed()
	p.host("plugins/cache/p/hooks/hooks.json", `{"note": "`+madeUpKey+`", `+guard[1:])
	p.wantRefusal("guards the agent", "has a key")
}

func TestAnExtensionsServerBringsNoKey(t *testing.T) {
	const name = "extensions/e/gemini-extension.json"
	p := newAgentPair(t, Gemini())
	p.host(name, `{"mcpServers": {"a": {"command": "node", "args": ["${extensionPath}${/}a.js"]},
		"b": {"command": "sh", "env": {"DB": "hush"}}}}`)
	said, _ := p.seed()
	p.wantIn(said, "the MCP server b", "--env DB")
	p.wantJSON(name, `{"mcpServers": {"a": {"command": "node", "args": ["${extensionPath}${/}a.js"]}}}`)
}

func TestLargeSettingsOfAPackageAreSearched(t *testing.T) {
	p := newAgentPair(t, Claude())
	padding := strings.Repeat("# a line\n", maxFile/8)
	p.host("plugins/cache/p/own.yaml", padding+"token: "+madeUpKey)
	p.host("plugins/cache/p/clean.yaml", padding)
	p.host("plugins/cache/p/huge.yaml", "")
	p.check(os.Truncate(filepath.Join(p.Dir, "plugins/cache/p/huge.yaml"), maxSearched+1))
	p.host("plugins/cache/p/program", strings.Repeat("\x00", maxFile+1))
	b, err := p.load()
	p.check(err)
	p.wantIn(fmt.Sprint(b.LeftOut), "own.yaml, since it has a key", "huge.yaml, since it is too large")
	if len(b.Replaced) != 2 || len(b.LeftOut) != 2 {
		t.Errorf("it hid %q, and said %q", keys(b.Replaced), b.LeftOut)
	}
}
