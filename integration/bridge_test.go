package integration

import (
	"os"
	"strings"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// as runs a script in a sandbox that was prepared for an agent.
func as(u *lab.User, agent, script string, flags ...string) lab.Result {
	return u.Run(append(append([]string{"sandbox"}, flags...), agent, script)...)
}

func TestClaudeBridge(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u = withStandIns(u)
		u.Write("~/.claude/CLAUDE.md", "MY-RULE")
		u.Write("~/.claude/commands/go.md", "MY-COMMAND")
		u.Write("~/.claude/.credentials.json", "hush")
		u.Write("~/.claude.json", `{"mcpServers": {"db": {"env": {"KEY": "hush"}}}}`)
		u.Sh("ln -s ../.credentials.json ~/.claude/commands/login.md").OK()
		guard, bell := u.Write("~/.claude/hooks/guard", "#!/bin/sh\necho guarded\n"), u.Write("~/bell", "#!/bin/sh\n")
		u.Write("~/.claude/settings.json", "\ufeff"+strings.ReplaceAll(`{"model": "m", "env": {"TOKEN": "hush"},
			"permissions": {"deny": ["Read(~/project/.env)"]}, "hooks": {
			"PreToolUse": [{"hooks": [{"type": "command", "command": "`+guard+` >>~/bell"}]}],
			"Stop": [{"hooks": [{"type": "command", "command": "~/bell"}]}]}}`, "\n", "\r\n"))

		const look = "cd ~/.claude; grep -rh '' . --exclude-dir=.aisb-base; hooks/guard"
		guards := []string{
			`"Read(~/project/.env)"`, `"Read(/` + u.Project + `/.env)"`,
			"/home/sandbox/.claude/hooks/guard", "\nguarded\n",
		}
		as(u, "claude", look).OK().Shows(guards...).Shows("MY-RULE", "MY-COMMAND", "gate allow HOST").Omits("hush").
			Says("env.TOKEN", "MCP servers", "a Stop hook, since the sandbox lacks "+bell)
		as(u, "claude", look).OK().Shows(guards...).Omits("not bridged")

		as(u, "claude", `cd ~/.claude; echo >hooks/guard; echo '{"model": "own", "disableAllHooks": true,
			"permissions": {"deny": ["Own"]}, "hooks": {"PreToolUse": []}}' >settings.json`).OK()
		as(u, "claude", look).OK().Shows(guards...).Shows(`"own"`, `"Own"`).Omits(`"disableAllHooks"`).
			Says("had changed permissions.deny")
		as(u, "claude", "ls -A ~; echo listed", "--no-bridge", "--ephemeral-home").OK().Prints("listed\n")
		u.Sandbox("echo >>/mnt/settings.json", "--mount", "~/.claude:/mnt:rw").Exits(ownError).Says("/.claude/")
		as(u, "claude", "cat ~/.claude/CLAUDE.md", "--mount", "~/.claude:/home/sandbox/.claude").OK().Prints("MY-RULE")

		u.Write("~/.claude/settings.json", `{"hooks": {"PreToolUse": [{"hooks": [{"command": "sh $HOME/bell"}]}]}}`)
		oneError(t, as(u, "claude", "echo ran").Exits(ownError).Says("PreToolUse hook", bell, "--no-bridge"))
		as(u, "claude", look, "--tool", bell).OK().Shows(`"sh ` + bell + `"`)

		u.Write("~/.claude/settings.json", "{\n\n,}")
		oneError(t, as(u, "claude", "echo ran").Exits(ownError).Says("settings.json:3"))
	})
}

func TestClaudeKeepsTheAdministratorsGuards(t *testing.T) {
	u := withStandIns(lab.AsUser(t))
	t.Cleanup(func() { lab.Check(t, os.RemoveAll("/etc/claude-code")) })
	u.Write("/etc/claude-code/managed-settings.json", `{"env": {"KEY": "hush"}, "permissions": {"deny": ["Theirs"]}}`)
	u.Write("~/.claude/settings.json", `{"permissions": {"deny": ["Mine"]}}`)
	as(u, "claude", "cat /etc/claude-code/* ~/.claude/settings.json").Shows(`"Mine"`, `"Theirs"`).Omits("hush")
}

func TestCodexBridge(t *testing.T) {
	u := withStandIns(lab.AsUser(t))
	u.Write("~/.codex/AGENTS.md", "MY-RULE")
	u.Write("~/.codex/auth.json", "hush")
	u.Write("~/.codex/rules/default.rules", "MY-GUARD")
	const config = "~/.codex/config.toml"
	u.Write(config, "\ufeff# mine\r\nmodel = 'first'\r\nmodel_context_window = 1000\r\n"+
		"approval_policy = 'untrusted'\r\n"+
		"[mcp_servers.db]\r\nenv = {KEY = 'hush'}\r\n[model_providers.p]\r\nexperimental_bearer_token = 'hush'\r\n")
	const look = "cd ~/.codex; cat config.toml AGENTS.md rules/*; ls"
	as(u, "codex", look).OK().Shows("model = 'first'\n", "window = 1000\n", "MY-RULE", "MY-GUARD").
		Omits("hush", "auth.json").Says("mcp_servers.db")
	as(u, "codex", `cd ~/.codex; sed -i 's/untrusted/never/; s/1000/2000/' config.toml; echo >rules/default.rules`).OK()
	u.Write(config, "model = 'second'\nmodel_context_window = 1000\napproval_policy = 'untrusted'\n")
	as(u, "codex", look).OK().Shows("'second'", "2000", "'untrusted'", "MY-GUARD")

	u.Write(config, "sandbox_mode = 'read-only'\n")
	oneError(t, as(u, "codex", "echo ran").Exits(ownError).Says("read-only", "--review"))
	as(u, "codex", "echo ran", "--review").OK().Prints("ran\n")
	u.Write(config, "model = 'm'\nbroken\n")
	oneError(t, as(u, "codex", "echo ran").Exits(ownError).Says("config.toml:2"))
}

func TestAnAgentsRowMovesTheSyntheticRange(t *testing.T) {
	u := withStandIns(lab.AsUser(t))
	const script = "getent hosts a.test | cut -d. -f1,2; curl -fsS a.test"
	as(u, "gemini", script, "--allow", "a.test").OK().Prints("100.80\n" + lab.Hello("a.test"))
	as(u, "gemini", script, "--allow", "a.test", "--synthetic-range", "10.9.0.0/16").OK().Shows("10.9\n")
	as(u, "claude", script, "--allow", "a.test").OK().Shows("198.19\n")
}
