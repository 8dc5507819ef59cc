package seed

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"
)

func ownAgent(forced ...string) Agent {
	return Agent{Dir: ".mine", Documents: []Source{{Name: "settings.json", Guarded: Guarded{Forced: forced}}}}
}

func TestNoCommandBringsAPassword(t *testing.T) {
	for _, c := range []struct {
		agent            Agent
		name, text, says string
	}{
		{Claude(), "settings.json", hookSettings("Stop", "s -a %s"), "gitleaks:allow"},
		{Claude(), "settings.json", `{"hooks": {"Stop": [{"hooks": [{"command": "s", "args": ["-a", "%s"]}]}]}}`, `what follows "s -a "`},
		{Claude(), "settings.json", `{"statusLine": {"command": "s -u %s"}}`, "statusLine"},
		{Claude(), "settings.json", `{"fileSuggestion": {"command": "s -a %s"}}`, "fileSuggestion"},
		{Claude(), "settings.json", `{"permissions": {"allow": ["Bash(gh pr view:*)", "Bash(s -a %s:*)"]}}`, "asks again"},
		{Claude(), "../.claude.json", `{"mcpServers": {"s": {"command": "s", "args": ["%s"]}}}`, "--env MCP_S_ARG_1"},
		{Gemini(), "settings.json", `{"tools": {"discoveryCommand": "s -a %s"}}`, "tools.discoveryCommand"},
		{Gemini(), "settings.json", `{"tools": {"allowed": ["run_shell_command(s -a %s)"]}}`, "asks again"},
		{Codex(""), "rules/default.rules", `prefix_rule(pattern=["s", "-a", "%s"], decision="allow")`, "asks again"},
		{Opencode(), "opencode.json", `{"mcp": {"s": {"command": ["s", "-a", "%s"]}}}`, "--env MCP_S_ARG_2"},
		{Opencode(), "opencode.json", `{"lsp": {"sql": {"command": ["s", "-a", "%s"]}}}`, "lsp.sql"},
		{Opencode(), "opencode.json", `{"lsp": {"sql": {"command": ["s"], "env": {"DB": "%s"}}}}`, "its DB"},
		{Claude(), "settings.json", `{"permissions": {"deny": ["Bash(PGPASSWORD=%s psql:*)"]}}`, `for "PGPASSWORD=*"`},
		{Claude(), "settings.json", `{"permissions": {"ask": ["Bash(s -a %s:*)"]}}`, `for "s -a *"`},
		{Opencode(), "opencode.json", `{"hook": {"edited": [{"command": ["s", "-a", "%s"]}]}}`, "hook.edited"},
		{ownAgent(), "settings.json", hookSettings("Stop", "s -a %s"), "hooks.Stop"},
		{PiAgent(), settingsFile, `{"shellCommandPrefix": "export DB=%s"}`, "shellCommandPrefix"},
	} {
		for word, isKept := range map[string]bool{"./kept": true, "hunter2": false} {
			p := newAgentPair(t, c.agent)
			p.host(c.name, fmt.Sprintf(c.text, word))
			said, env := p.seed()
			if strings.Contains(p.read(c.name)+said+env, word) != isKept || strings.Contains(said, c.says) == isKept {
				t.Errorf("%s with %s became %s, and it said %q", c.text, word, p.read(c.name), said)
			}
		}
	}
}

func TestOpencodesRulesBringNoPassword(t *testing.T) {
	p := newAgentPair(t, Opencode())
	p.host("opencode.json", `{"permission": {"bash": {"z *": "allow", "mysql -phush *": "allow", "sshpass -p hush *": "ask", "a *": "deny"}}}`)
	said, _ := p.seed()
	rules := strings.Join(strings.Fields(p.read(opencodeRules)), " ")
	p.wantIn(rules, `{ "z *": "allow", "(left out)": "ask", "sshpass -p *": "deny", "a *": "deny" }`)
	p.wantIn(said, `allows "mysql "`, `for "sshpass -p *"`)
}

func TestAGuardThatMayHoldAPasswordStopsTheStart(t *testing.T) {
	p := newAgentPair(t, Claude())
	p.host("settings.json", hookSettings("PreToolUse", "redis-cli -a word"))
	p.wantRefusal("guards the agent", "may be a key", "# gitleaks:allow")
	p.host("settings.json", hookSettings("PreToolUse", "redis-cli -a word # gitleaks:allow"))
	p.seed()
	p.wantIn(p.read("settings.json"), "redis-cli -a word")
	p.host("settings.json", hookSettings("PreToolUse", "PGPASSWORD=postgres check # gitleaks:allow"))
	p.seed()
	p.wantIn(p.read("settings.json"), "PGPASSWORD=postgres check")
}

// Neither Codex nor pi expands a variable in an argument.
func TestAnAdmittedArgumentComesByAShell(t *testing.T) {
	const password = `it's "$(odd)"`
	args, _ := json.Marshal([]string{"--port", "80", "-a", password})
	for _, c := range []struct {
		agent           Agent
		name, key, text string
	}{
		{Codex(""), "config.toml", "mcp_servers", "[mcp_servers.s]\ncommand = 'show'\nargs = %s"},
		{PiAgent(), "mcp.json", "mcpServers", `{"mcpServers": {"s": {"command": "show", "args": %s}}}`},
	} {
		p := newAgentPair(t, c.agent)
		p.flags = []string{"MCP_S_ARG_4"}
		p.host(c.name, fmt.Sprintf(c.text, args))
		_, env := p.seed()
		settings, err := parseFile(c.name, []byte(p.read(c.name)), false)
		p.check(err)
		server := settings.child(c.key).child("s")
		p.wantIn(fmt.Sprint(server["env"], server["env_vars"]), "MCP_S_ARG_4")
		words := commandLine(server)
		cmd := exec.Command(words[0], words[1], strings.Replace(words[2], "'show'", "printf %s,", 1))
		cmd.Env = []string{strings.TrimSpace(env)}
		if got, err := cmd.Output(); string(got) != "--port,80,-a,"+password+"," || strings.Contains(p.read(c.name), "odd") {
			t.Errorf("%s gives %q, %v", p.read(c.name), got, err)
		}
	}
}

func TestAForcedCommandThatMayHoldAPasswordStopsTheStart(t *testing.T) {
	for _, forced := range []string{"hooks", "hooks.*"} {
		p := newAgentPair(t, ownAgent(forced))
		p.host("settings.json", hookSettings("Before", "check"))
		p.seed()
		p.host("settings.json", hookSettings("Before", "redis-cli -a word"))
		p.wantRefusal("hooks.Before", "guards the agent", "may be a key")
	}
}

func TestOpencodesListsBringNoKey(t *testing.T) {
	for text, kept := range map[string]string{
		`{"plugin": [["notify", {"apiKey": "hush", "sound": "bell"}]]}`:            "bell",
		`{"plugin": ["git+https://hush@a.test/p.git", "notify"]}`:                  "notify",
		`{"instructions": ["https://me:hush@a.test/a.md", "https://a.test/b.md"]}`: "b.md",
	} {
		p := newAgentPair(t, Opencode())
		p.flags = []string{"@npm"}
		p.host("opencode.json", text)
		said, _ := p.seed()
		inside := p.read("opencode.json")
		if strings.Contains(inside+said, "hush") || !strings.Contains(inside, kept) || said == "" {
			t.Errorf("%s became %s, and it said %q", text, inside, said)
		}
	}
}
