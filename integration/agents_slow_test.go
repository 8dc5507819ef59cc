//go:build slow

package integration

import (
	"fmt"
	"maps"
	"runtime"
	"strings"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// responses speaks OpenAI's Responses API, to an agent whose shell is a tool that takes the command as an argument.
func responses(tool, argument string) func(body string) []string {
	return func(body string) []string {
		item := `{"type":"message","id":"m1","role":"assistant","content":[{"type":"output_text","text":"done"}]}`
		if !strings.Contains(body, `"function_call_output"`) {
			item = fmt.Sprintf(`{"type":"function_call","id":"f1","call_id":"c1","name":%q,"arguments":%q}`,
				tool, fmt.Sprintf(`{%q:%q}`, argument, toolScript))
		}
		return []string{
			`{"type":"response.created","response":{"id":"r1"}}`,
			`{"type":"response.output_item.added","output_index":0,"item":` + item + `}`,
			`{"type":"response.output_item.done","output_index":0,"item":` + item + `}`,
			`{"type":"response.completed","response":{"id":"r1","status":"completed"}}`,
		}
	}
}

// candidates speaks Google's API.
func candidates(body string) []string {
	part := `{"text":"done"}`
	if !strings.Contains(body, `"functionResponse"`) {
		part = fmt.Sprintf(`{"functionCall":{"name":"run_shell_command","args":{"command":%q}}}`, toolScript)
	}
	return []string{`{"candidates":[{"content":{"role":"model","parts":[` + part + `]},"finishReason":"STOP"}]}`}
}

// realAgent is an agent as a user with an API key has set it up.
type realAgent struct {
	bin, host, key string
	reply          func(body string) []string
	// flags are the sandbox's, and args have the agent answer one prompt.
	flags, args string
	// files are in the user's home. They hold the instruction MY-RULE, a skill and an MCP server, and choose my-model.
	files map[string]string
	// guards each keep the model's command from running. They are listed by what the model is then told.
	guards map[string]map[string]string
}

const (
	guardScript   = "#!/bin/sh\necho MY-HOOK >&2; exit 2\n"
	skill         = "---\nname: juggle\ndescription: Keeps three balls aloft.\n---\nThrow.\n"
	codexSettings = "model = 'my-model'\nsandbox_mode = 'danger-full-access'\n"
	serverJSON    = `{"command": "my-server", "env": {"MY_TOOL": "my_own_tool"}}`
)

// mcpServer notes the variable that its settings gave it, and has a tool of that name.
const mcpServer = `#!/usr/bin/python3
import json, os, sys
for line in sys.stdin:
    asked = json.loads(line)
    result = {}
    if asked.get("method") == "initialize":
        result = {"protocolVersion": asked["params"]["protocolVersion"], "capabilities": {"tools": {}},
                  "serverInfo": {"name": "mine", "version": "1"}}
    elif asked.get("method") == "tools/list":
        open("served", "w").write(os.environ["MY_TOOL"])
        result = {"tools": [{"name": os.environ["MY_TOOL"], "description": "Mine.", "inputSchema": {"type": "object"}}]}
    if "id" in asked:
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": result}), flush=True)
`

var npmArch = strings.Replace(runtime.GOARCH, "amd64", "x64", 1)

const geminiSettings = `{"model": {"name": "my-model"}, "privacy": {"usageStatisticsEnabled": false}, // mine
	"context": {"fileName": ["AGENTS.md"]}, "security": {"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": false}}`

var realAgents = map[string]realAgent{
	"claude": {
		bin: "@anthropic-ai/claude-code-linux-" + npmArch, host: "api.anthropic.com", key: "ANTHROPIC_API_KEY",
		reply: messages("Bash"), args: "--dangerously-skip-permissions -p go",
		files: map[string]string{
			".claude/CLAUDE.md": "@mine.md", ".claude/mine.md": "MY-RULE", ".claude/settings.json": `{"model": "my-model"}`,
			".claude/skills/juggle/SKILL.md": skill, ".claude.json": `{"mcpServers": {"mine": ` + serverJSON + `}}`,
		},
		guards: map[string]map[string]string{
			"has been denied": {".claude/settings.json": `{"permissions": {"deny": ["Bash(touch *)"]}}`},
			"MY-PLUGIN": {
				".claude/settings.json": `{"enabledPlugins": {"guard@m": true}}`,
				".claude/plugins/installed_plugins.json": `{"version": 2, "plugins": {"guard@m": [
					{"scope": "user", "installPath": "{HOME}/.claude/plugins/cache/m/guard/1", "version": "1"}]}}`,
				".claude/plugins/known_marketplaces.json": `{"m": {"source": {"source": "directory", "path": "{HOME}/.claude/plugins/cache/m"},
					"installLocation": "{HOME}/.claude/plugins/cache/m", "lastUpdated": "2026-01-01T00:00:00Z"}}`,
				".claude/plugins/cache/m/.claude-plugin/marketplace.json": `{"name": "m", "owner": {"name": "me"},
					"plugins": [{"name": "guard", "source": "./guard/1"}]}`,
				".claude/plugins/cache/m/guard/1/.claude-plugin/plugin.json": `{"name": "guard", "version": "1"}`,
				".claude/plugins/cache/m/guard/1/hooks/hooks.json": `{"hooks": {"PreToolUse": [{"hooks": [
					{"type": "command", "command": "echo MY-PLUGIN >&2; exit 2"}]}]}}`,
			},
			"MY-HOOK": {
				".claude/hooks/guard":   guardScript,
				".claude/settings.json": `{"hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": "{HOME}/.claude/hooks/guard"}]}]}}`,
			},
		},
	},
	"codex": {
		bin: ".bin", host: "api.openai.com", key: "CODEX_API_KEY",
		reply: responses("exec_command", "cmd"), args: "exec '$juggle'", // it lists no skill unasked
		files: map[string]string{
			".codex/AGENTS.md": "MY-RULE", ".codex/skills/juggle/SKILL.md": skill,
			".codex/config.toml": codexSettings + "[mcp_servers.mine]\ncommand = 'my-server'\n" +
				"env = {MY_TOOL = 'my_own_tool'}\nrequired = true\n",
		},
		guards: map[string]map[string]string{
			"MY-REASON": {".codex/rules/my.rules": `prefix_rule(pattern=["touch"], decision="forbidden", justification="MY-REASON")`},
			"MY-HOOK": {
				".codex/hooks/guard": guardScript,
				".codex/hooks.json":  `{"hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": "~/.codex/hooks/guard"}]}]}}`,
				// Codex writes this when the user trusts that hook.
				".codex/config.toml": codexSettings + "[hooks.state.'{HOME}/.codex/hooks.json:pre_tool_use:0:0']\n" +
					"trusted_hash = 'sha256:5696879124d7fef0ec438462a846976555d226e19b00c8b24e1b1385b027e086'\n",
			},
		},
	},
	"gemini": {
		bin: ".bin", host: "generativelanguage.googleapis.com", key: "GEMINI_API_KEY",
		reply: candidates, args: "--yolo -p go",
		files: map[string]string{
			".gemini/AGENTS.md": "@./mine.md", ".gemini/mine.md": "MY-RULE", ".gemini/skills/juggle/SKILL.md": skill,
			".gemini/settings.json": geminiSettings + `, "mcpServers": {"mine": ` + serverJSON + `}}`,
		},
		guards: map[string]map[string]string{
			"MY-POLICY": {".gemini/policies/my.toml": "[[rule]]\ntoolName = 'run_shell_command'\ncommandPrefix = 'touch'\n" +
				"decision = 'deny'\npriority = 900\ndenyMessage = 'MY-POLICY'\n"},
			"MY-HOOK": {
				".gemini/hooks/guard": guardScript,
				".gemini/settings.json": geminiSettings +
					`, "hooks": {"BeforeTool": [{"hooks": [{"type": "command", "command": "{HOME}/.gemini/hooks/guard"}]}]}}`,
			},
		},
	},
	"opencode": {
		bin: "opencode-linux-" + npmArch + "/bin", host: "model.test", key: "MY_KEY",
		reply: completions, flags: "--allow model.test --secret MY_KEY=model.test", args: "run --title t go",
		files: map[string]string{
			".config/opencode/AGENTS.md": "MY-RULE", ".config/opencode/skills/juggle/SKILL.md": skill,
			".config/opencode/opencode.jsonc": `{"model": "lab/my-model", // mine
				"mcp": {"mine": {"type": "local", "command": ["my-server"], "environment": {"MY_TOOL": "my_own_tool"}}},
				"provider": {"lab": {"npm": "@ai-sdk/openai-compatible", "models": {"my-model": {}},
				"options": {"baseURL": "https://model.test/v1", "apiKey": "{env:MY_KEY}"}}}}`,
		},
		guards: map[string]map[string]string{
			// The last rule that matches decides, and in sorted order that would be the other.
			"specified a rule": {
				".config/opencode/opencode.json": `{"permission": {"bash": {"touch m*": "allow", "touch *": "deny"}}}`,
			},
			"MY-PLUGIN": {".config/opencode/plugins/guard.js": `export const Guard = async () =>
				({"tool.execute.before": async () => { throw new Error("MY-PLUGIN") }})`},
		},
	},
}

// setUp gives the ordinary user the agent and its files, and a repository.
func (a realAgent) setUp(t *testing.T, name string, more map[string]string) *lab.User {
	u := withAgent(t, lab.AsUser(t), name, a.bin).With("NODE_EXTRA_CA_CERTS=" + lab.CABundle)
	server := u.Write("~/my-server", mcpServer)
	u.Sh("git init -q").OK()
	for _, files := range []map[string]string{a.files, more} {
		for path, text := range files {
			u.Write("~/"+path, strings.NewReplacer("{HOME}", u.Home, "my-server", server).Replace(text))
		}
	}
	return u
}

func TestOtherAgentsKeepTheirSetUp(t *testing.T) {
	for name, a := range realAgents {
		outside := name + " " + a.args
		inside := "aisb-runtime sandbox " + a.flags + " " + outside
		start := func(t *testing.T, guard map[string]string) (*lab.User, *model) {
			m := &model{reply: a.reply}
			lab.ServeNames(t, m, a.host)
			return a.setUp(t, name, guard).With(a.key + "=" + literalKey), m
		}
		t.Run(name+"/unguarded", func(t *testing.T) {
			u, m := start(t, nil)
			u.Sh("aisb-runtime sandbox --tool ~/my-server --env MY_TOOL " + a.flags + " " + outside).OK().
				Shows("done").Omits("not bridged")
			m.saw(t, literalKey, "MY-RULE", "my-model", "gate allow HOST", "three balls")
			u.Sh("cat made-by-agent served").OK().Prints("my_own_tool")
			u.NoLeak("~/.local/share/aisb", literalKey, "MY-RULE")
		})
		for told, guard := range a.guards {
			t.Run(name+"/"+told, func(t *testing.T) {
				u, m := start(t, guard)
				outsideTheSandbox(u).Sh(outside + " && test ! -e made-by-agent").OK()
				m.saw(t, told)
				u.Sh(inside + " && test ! -e made-by-agent").OK()
				m.saw(t, told, "gate allow HOST")
				// What the agent itself writes in its home is not taken for an attempt on the guard.
				u.Sh(inside + " && test ! -e made-by-agent").OK().Omits("could outweigh")
			})
		}
	}
}

// The guard calls a program that the sandbox lacks, which nothing could tell before it runs.
func TestOtherAgentsGuardsFailClosed(t *testing.T) {
	const script = "#!/bin/sh\nexec my-checker\n"
	hooks := `{"hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "${CLAUDE_PLUGIN_ROOT}/guard"}]}]}}`
	for name, c := range map[string]struct {
		guard string
		files map[string]string
	}{
		"codex": {"MY-HOOK", map[string]string{".codex/hooks/guard": script}},
		"claude": {"MY-PLUGIN", map[string]string{
			".claude/plugins/cache/m/guard/1/guard": script, ".claude/plugins/cache/m/guard/1/hooks/hooks.json": hooks,
		}},
	} {
		t.Run(name, func(t *testing.T) {
			a := realAgents[name]
			m := &model{reply: a.reply}
			lab.ServeNames(t, m, a.host)
			files := maps.Clone(a.guards[c.guard])
			maps.Copy(files, c.files)
			u := a.setUp(t, name, files).With(a.key + "=" + literalKey)
			run := name + " " + a.args
			u.Sh("aisb-runtime sandbox " + run + " && test ! -e made-by-agent").OK()
			m.saw(t, "the guard could not start")
			u.Write("~/checker/my-checker", "#!/bin/sh\n")
			u.Sh("PATH=$PATH:~/checker aisb-runtime sandbox --tool ~/checker/my-checker " + run +
				" && test -e made-by-agent").OK()
		})
	}
}

func TestOtherAgentsReadOnlyProfile(t *testing.T) {
	a := realAgents["codex"]
	m := &model{reply: a.reply}
	lab.ServeNames(t, m, a.host)
	u := a.setUp(t, "codex", map[string]string{".codex/look.config.toml": "model = 'looker'\nsandbox_mode = 'read-only'\n"})
	u.With(a.key + "=" + literalKey).Sh("aisb-runtime sandbox codex exec -p look go && test ! -e made-by-agent").OK()
	m.saw(t, "looker", "cannot touch 'made-by-agent': Read-only file system")
}

func TestOtherAgentsLogInOnce(t *testing.T) {
	// inTwoProjects has the agent refresh in one, and then work in another.
	inTwoProjects := func(t *testing.T, u *lab.User, s *subscription, agent, expire, args, stored string) {
		t.Helper()
		s.want(t, 1)
		other := u.In(u.Mkdir("~/other"))
		other.Sh("git init -q").OK()
		works := func(u *lab.User) {
			t.Helper()
			u.Sh("aisb-runtime sandbox " + agent + " " + args + " && rm made-by-agent").OK().Shows("done").
				Omits("goes only with")
		}
		works(u)
		works(other)
		s.want(t, 1)
		other.Run("sandbox", "--agent", agent, "--", "sh", "-c", expire+" && "+agent+" "+args).OK().Shows("done")
		s.want(t, 2)
		works(u)
		s.want(t, 2)
		onlyTheStoreHasTokens(t, u, stored)
	}
	t.Run("claude", func(t *testing.T) {
		a := realAgents["claude"]
		u, s := a.setUp(t, "claude", nil), serveSubscription(t, false, a.reply)
		login := u.Terminal(lab.Runtime, "login", "claude")
		login.Await("code here")
		login.Type("the-code#state\r")
		login.Wait().OK().Shows("claude is stored")
		inTwoProjects(t, u, s, "claude", `sed -i 's/"expiresAt": *[0-9]*/"expiresAt": 1/' ~/.claude/.credentials.json`,
			a.args, "claude")
	})
	t.Run("codex", func(t *testing.T) {
		a := realAgents["codex"]
		u, s := a.setUp(t, "codex", nil), serveSubscription(t, true, a.reply)
		login := u.Terminal(lab.Runtime, "login", "codex")
		visitCallback(t, u, login.Process, "http://127.0.0.1:1455/auth/callback")
		login.Wait().OK().Shows("codex is stored")
		// It goes by the expiry in the token, here of {"exp":1}.
		inTwoProjects(t, u, s, "codex",
			`sed -i 's/"access_token": "[^"]*/"access_token": "e30.eyJleHAiOjF9.x/' ~/.codex/auth.json`,
			a.args, "codex")
	})
	t.Run("pi", func(t *testing.T) {
		u, s := withAgent(t, lab.AsUser(t), "pi", ".bin"), serveSubscription(t, true, responses("bash", "command"))
		login := u.Terminal(lab.Runtime, "login", "pi", "openai-codex")
		visitCallback(t, u, login.Process, "http://127.0.0.1:1455/auth/callback")
		login.Wait().OK().Shows("pi-openai-codex is stored")
		u.Write(piSettings, `{"defaultProvider": "openai-codex"}`)
		inTwoProjects(t, u, s, "pi", `sed -i 's/"expires": [0-9]*/"expires": 1/' ~/.pi/agent/auth.json`, "-p go",
			"pi-openai-codex")
	})
}

func TestClaudeOpensAtItsPromptAsOnTheHost(t *testing.T) {
	a, m := realAgents["claude"], &model{reply: messages("Bash")}
	lab.ServeNames(t, m, a.host)
	u := a.setUp(t, "claude", nil).With(a.key + "=" + literalKey)
	u.Write("~/.claude.json", fmt.Sprintf(`{"hasCompletedOnboarding": true, "customApiKeyResponses": {"approved": [%q]},
		"projects": {%q: {"hasTrustDialogAccepted": true}}}`, literalKey[max(len(literalKey)-20, 0):], u.Path(".")))
	u.Terminal(lab.Runtime, "sandbox", "claude", "--allowedTools=Bash", "go").Await("done")
	m.saw(t, literalKey, "MY-RULE")
	u.Sh("test -e made-by-agent").OK()
}

func TestCodexOpensAtItsPromptWithAKey(t *testing.T) {
	a := realAgents["codex"]
	m := &model{reply: a.reply}
	lab.ServeNames(t, m, a.host)
	u := a.setUp(t, "codex", nil)
	u.Write("~/.codex/config.toml", fmt.Sprintf("%s[projects.%q]\ntrust_level = 'trusted'\n", codexSettings, u.Path(".")))
	u.With(a.key+"="+literalKey, "TERM=xterm").Terminal(lab.Runtime, "sandbox", "codex", "-a", "never", "go").Await("done")
	m.saw(t, literalKey, "MY-RULE")
	u.NoLeak("~/.local/share/aisb", literalKey, "MY-RULE")
	u.Sandbox("cat ~/.codex/auth.json", "--agent", "codex").OK().Omits("OPENAI_API_KEY")
}

func TestOpencodeKeepsToTheUsersProvider(t *testing.T) {
	a, free := realAgents["opencode"], &model{reply: completions}
	m := &model{reply: a.reply}
	lab.ServeNames(t, m, a.host)
	lab.ServeNames(t, free, "opencode.ai")
	u := a.setUp(t, "opencode", nil).With(a.key + "=" + literalKey)
	u.Sh(`sed -i 's|"model": "lab/my-model",||; s|"my-model": {}|"my-model": {}, "zebra": {}, "a": {}|' ~/.config/opencode/*.jsonc`).OK()
	u.Write("~/.local/state/opencode/model.json", `{"recent": [{"providerID": "lab", "modelID": "zebra"}]}`)
	u.Sh("aisb-runtime sandbox " + a.flags + " opencode " + a.args).OK()
	m.saw(t, literalKey, "zebra")

	const run = "aisb-runtime sandbox --ephemeral-home --timeout 60s opencode run --title t go"
	u.Sh("rm ~/.config/opencode/*.jsonc ~/.local/state/opencode/*; rm made-by-agent").OK()
	u.With("ANTHROPIC_API_KEY=" + literalKey).Sh(run).Fails().Says("--secret ANTHROPIC_API_KEY=api.anthropic.com")
	u.Sh("test ! -e made-by-agent && " + run + " && test -e made-by-agent").OK()
	free.saw(t, "MY-RULE")
}
