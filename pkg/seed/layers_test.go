package seed

import (
	"strings"
	"testing"
)

func TestOpencodeKeepsAnAgentsPermissionsAcrossFiles(t *testing.T) {
	p := newAgentPair(t, Opencode())
	p.host("opencode.json", `{"agent": {"plan": {"permission": {"bash": "deny"}}}}`)
	p.host("opencode.jsonc", `{"agent": {"plan": {"model": "m"}}}`)
	p.seed()
	p.wantIn(strings.Join(strings.Fields(p.read(opencodeRules)), ""), `"plan":{"permission":{"bash":"deny"}}`)

	p.host("opencode.jsonc", `{"agent": {"plan": {"permission": {"edit": "deny"}}}}`)
	p.wantRefusal("opencode.jsonc", "keep them in one")
}

func TestACodexProfileDecidesWhichServersRun(t *testing.T) {
	p := newAgentPair(t, Codex("work"))
	p.host("config.toml", "[mcp_servers]\noff = {command = 'first'}\non = {command = 'second', enabled = false}\n")
	p.host("work.config.toml", "[mcp_servers]\noff = {enabled = false}\non = {enabled = true}\n")
	p.seed()
	both := p.read("config.toml") + p.read("work.config.toml")
	if strings.Contains(both, "first") || !strings.Contains(both, "second") {
		t.Errorf("the settings are %q", both)
	}
}

func TestAUserCannotWidenAnAdministratorsList(t *testing.T) {
	p := newPair(t)
	p.host("managed.json", `{"tools": {"core": ["read"], "exclude": ["web"]}, "mcp": {"allowed": ["a"]}}`)
	settings := object(p, `{"tools": {"core": ["shell"], "exclude": ["mine"]}}`)
	p.check(addGeminiManaged(settings, p.Dir+"/managed.json"))
	want := object(p, `{"tools": {"core": ["read"], "exclude": ["web", "mine"]}, "mcp": {"allowed": ["a"]}}`)
	if string(settings.encode()) != string(want.encode()) {
		t.Errorf("the settings are %s", settings.encode())
	}
}
