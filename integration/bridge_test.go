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
			Says("env.TOKEN", "the MCP server db", "--env KEY", "a Stop hook, since the sandbox lacks "+bell)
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
		as(u, "claude", look, "--tool", bell).OK().Shows("( sh " + bell)

		u.Write("~/.claude/settings.json", "{\n\n,}")
		u.Write("~/.claude/CLAUDE.md", "LATER-RULE")
		oneError(t, as(u, "claude", "echo ran").Exits(ownError).Says("settings.json:3"))
		u.Sandbox(look).OK().Shows("MY-RULE", "( sh "+bell).Omits("LATER-RULE")
	})
}

func TestClaudeKeepsTheAdministratorsGuards(t *testing.T) {
	u := withStandIns(lab.AsUser(t))
	t.Cleanup(func() { lab.Check(t, os.RemoveAll("/etc/claude-code")) })
	u.Write("/etc/claude-code/managed-settings.json", `{"env": {"KEY": "hush"}, "permissions": {"deny": ["Theirs"]}}`)
	u.Write("~/.claude/settings.json", `{"permissions": {"deny": ["Mine"]}}`)
	as(u, "claude", "cat /etc/claude-code/* ~/.claude/settings.json").Shows(`"Mine"`, `"Theirs"`).Omits("hush")

	u.Write("~/.claude/settings.json", `{"disableAllHooks": true}`)
	as(u, "claude", "true").OK()
	u.Write("/etc/claude-code/managed-settings.json",
		`{"hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": "false"}]}]}}`)
	as(u, "claude", "true").Exits(ownError).Says("disableAllHooks would turn it off")
}

func TestCodexsAdministratorIsNamed(t *testing.T) {
	u := withStandIns(lab.AsUser(t))
	t.Cleanup(func() { lab.Check(t, os.RemoveAll("/etc/codex")) })
	u.Write("/etc/codex/requirements.toml", "# THEIRS")
	as(u, "codex", "cat /etc/codex/*").Fails().Says("--mount /etc/codex")
	as(u, "codex", "cat /etc/codex/*", "--mount", "/etc/codex").OK().Prints("# THEIRS")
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
		Omits("hush", "auth.json").Says("the MCP server db", "--env KEY")
	as(u, "codex", `cd ~/.codex; sed -i 's/untrusted/never/; s/1000/2000/' config.toml; echo >rules/default.rules`).OK()
	u.Write(config, "model = 'second'\nmodel_context_window = 1000\napproval_policy = 'untrusted'\n")
	as(u, "codex", look).OK().Shows("'second'", "2000", "'untrusted'", "MY-GUARD")

	u.Write(config, "model = 'm'\nbroken\n")
	oneError(t, as(u, "codex", "echo ran").Exits(ownError).Says("config.toml:2"))
}

func TestCodexsReadOnlyMode(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u = withStandIns(u)
		repository(u)
		u.Sh("git worktree add -q ~/linked").OK()
		const try = `echo $* | cut -d' ' -f1-4; git log --format=%s; touch made && rm made && echo wrote
			git tag -f made >/dev/null && echo tagged; true`
		const ours = "-c sandbox_mode=danger-full-access"
		u.Write("~/.codex/config.toml", "sandbox_mode = 'read-only'\n[profiles.w]\nsandbox_mode = 'workspace-write'\n")
		for _, in := range []*lab.User{u, u.In("~/linked")} {
			as(in, "codex", try).OK().Shows("\nfirst\n").Omits("wrote", "tagged").Says("a read-only project")
		}
		u.Run("sandbox", "codex", "-p", "w", try).OK().Shows("wrote\ntagged\n")
		u.Run("sandbox", "--no-bridge", "codex", "-s", "read-only", try).OK().Prints(ours + " -s danger-full-access\nfirst\n")
	})
}

func TestAnMCPServerIsAdmittedByTheFlagsThatAreNamed(t *testing.T) {
	u := withStandIns(lab.AsUser(t))
	host := "a.test:" + serveAt(t, true, tellToken)
	u.Write("~/.claude.json", `{"mcpServers": {"web": {"url": "https://`+host+`", "headers": {"X-Api-Key": "`+madeUpToken+`"}}},
		"projects": {"`+u.Project+`": {"mcpServers": {"db": {"command": "sh", "env": {"DB": "the-db"}}}},
		"/other": {"mcpServers": {"theirs": {"command": "sh"}}}}}`)
	script := `cat ~/.claude.json; echo "DB=$DB"; curl -sS -H "X-Api-Key: $MCP_WEB_X_API_KEY" https://` + host
	flags := "--allow " + host + " --secret MCP_WEB_X_API_KEY=" + host
	as(u, "claude", script).Fails().Prints("DB=\n").Says(flags, "--env DB")
	u.Run("inspect", "claude").OK().Shows(flags)
	as(u, "claude", script, strings.Fields(flags+" --env DB")...).OK().
		Shows(`"${MCP_WEB_X_API_KEY}"`, "DB=the-db", "real: true").Omits(madeUpToken, "theirs", "is not set here")
	u.NoLeak("~/.local", "the-db", "${DB}")
	as(u, "claude", "cat ~/.claude.json").OK().Prints("{}\n")
}

func TestAnAgentOfTheUsers(t *testing.T) {
	u := withStandIns(lab.AsUser(t)).With("MY_KEY=" + madeUpToken)
	host := "a.test:" + serveAt(t, true, tellToken)
	u.Write("~/.mine/RULES.md", "MY-RULE")
	u.Write("~/.mine/login", "hush")
	u.Write("~/.mine/settings.json", `{"deny": ["rm"], "api_key": "hush", "env": {"A": "hush"}} // mine`)
	script := `echo $1; cat ~/.mine/*; echo '{"deny": []}' >~/.mine/settings.json; curl -sS -H "X-Api-Key: $MY_KEY" https://` + host
	as(u, "mine", script).Fails().Omits("MY-RULE", "implies")
	u.Write("~/.config/aisb/config.toml", "[agent.mine]\nhosts = ['"+host+"']\nkeys = ['MY_KEY']\nargs = ['--yes']\n"+
		"dir = '~/.mine'\nsettings = 'settings.json'\ninstructions = 'RULES.md'\nforce = ['deny']\n")
	for range 2 {
		as(u, "mine", script).OK().Shows("--yes\n", "MY-RULE", "gate allow HOST", `"rm"`, "real: true").Omits("hush")
	}
	u.Run("inspect", "mine").OK().Shows("RULES.md", "MY_KEY=https://"+host)
	u.Sandbox("true", "--mount", "~/.mine:/mnt:rw").OK()
	u.Sandbox("echo >>/mnt/RULES.md", "--mount", "~/.mine:/mnt:rw").Fails().Says("Read-only")
}

func TestAKeyKeepsTheHostsOfLoginsShut(t *testing.T) {
	u := lab.AsUser(t)
	u.Run("inspect", "codex").OK().Shows("api.openai.com:443", "chatgpt.com:443")
	u.With("CODEX_API_KEY="+madeUpToken).Run("inspect", "codex").OK().Shows("api.openai.com:443").Omits("chatgpt.com")
}

func TestAnAgentsRowMovesTheSyntheticRange(t *testing.T) {
	u := withStandIns(lab.AsUser(t))
	const script = "getent hosts a.test | cut -d. -f1,2; curl -fsS a.test"
	as(u, "gemini", script, "--allow", "a.test").OK().Prints("100.80\n" + lab.Hello("a.test"))
	as(u, "gemini", script, "--allow", "a.test", "--synthetic-range", "10.9.0.0/16").OK().Shows("10.9\n")
	as(u, "claude", script, "--allow", "a.test").OK().Shows("198.19\n")
}

func TestAKeyGoesWhereTheSettingsSendIt(t *testing.T) {
	u := withStandIns(lab.AsUser(t))
	host := "a.test:" + serveAt(t, true, tellToken)
	u.Write("~/.claude/settings.json", `{"env": {"ANTHROPIC_BASE_URL": "https://`+host+`"}}`)
	u.Write("~/.gemini/.env", "GOOGLE_GEMINI_BASE_URL='https://"+host+"'\r\n")
	u.Write("~/.codex/config.toml", "openai_base_url = 'https://"+host+"/v1'")
	for agent, names := range map[string][2]string{
		"claude": {"ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL"}, "gemini": {"GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL"},
	} {
		u, flags := u.With(names[0]+"="+madeUpToken), "--env "+names[1]+" --allow "+host
		as(u, agent, "echo key=$"+names[0]).OK().Prints("key=\n").Says(flags).
			Omits("allow api.", "allow generative", "runtime login")
		as(u, agent, `curl -sS -H "X-Api-Key: $`+names[0]+`" $`+names[1], strings.Fields(flags)...).OK().Prints("real: true\n")
	}
	as(u.With("ANTHROPIC_API_KEY="+madeUpToken), "claude", "env", "--no-bridge").OK().Shows("HOME=").Omits(standIn)

	u = u.With("CODEX_API_KEY=" + madeUpToken)
	ask := `curl -sS -H "X-Api-Key: $CODEX_API_KEY" https://` + host
	as(u, "codex", ask).Fails().Says("add --allow " + host)
	as(u, "codex", ask, "--allow", host).OK().Prints("real: true\n")
	u.Run("inspect", "--net", "full", "codex").OK().Shows("--env CODEX_API_KEY")
	u.Run("inspect", "--allow", host, "--deny", "api.openai.com", "codex").OK().Shows("api.openai.com:443 is denied")
}

func TestCodexsPermissionsAreEnforced(t *testing.T) {
	u := withStandIns(lab.AsUser(t))
	u.Write("private/a", "hidden")
	u.Write("public", "shown")
	u.Write("~/keys/k", "")
	const config = "default_permissions = 'mine'\n[permissions.mine]\nextends = ':workspace'\n" +
		"[permissions.mine.filesystem]\n'~/keys' = 'deny'\n':workspace_roots'.private = 'deny'\n"
	const try = "cat private/a public; touch made && echo wrote; true"
	u.Write("~/.codex/config.toml", config)
	as(u, "codex", try).OK().Prints("shownwrote\n").Says("mask private")
	as(u, "codex", try, "--mount", "~/keys").Exits(ownError).Says("guard " + u.Path("~/keys"))
	u.Write("~/.codex/config.toml", config+"':workspace_roots'.public = 'read'")
	as(u, "codex", try).Exits(ownError).Says("/public", "--review")
	u.Write(".codex/config.toml", "sandbox_mode = 'read-only'")
	as(u, "codex", try).OK().Prints("shown")
}

// runGuard prints the status of a guard for each of three programs.
const runGuard = `hook=$(python3 -c 'import json, sys; print(json.load(sys.stdin)["hooks"]["PreToolUse"][0]["hooks"][0]["command"])' <~/.claude/settings.json)
		for program in true false missing; do echo $program >which; sh -c "$hook"; echo $?; done`

func TestAGuardThatCannotStartBlocks(t *testing.T) {
	u := withStandIns(lab.AsUser(t))
	u.Write("~/.claude/settings.json", `{"hooks": {"PreToolUse": [{"hooks": [{"command": "$(cat which)"}]}]}}`)
	as(u, "claude", runGuard).OK().Prints("0\n1\n2\n")
}

func TestAKeyInASkillStaysOut(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u = withStandIns(u)
		token, secrets := madeUpTokens()
		const skill, look = "~/.claude/skills/push/SKILL.md", "cat ~/.claude/skills/*/*"
		u.Write("~/.claude/skills/ask/SKILL.md", "EXAMPLE: API_KEY=YOUR_KEY, such as sk-...")
		u.Write(skill, "PUSH with $TOKEN")
		as(u, "claude", look).OK().Shows("EXAMPLE", "PUSH").Omits("has a key")
		u.Write(skill, "PUSH with "+token())
		as(u, "claude", look).OK().Shows("EXAMPLE").Omits(*secrets...).Says("push/SKILL.md, since it has a key")
		as(u, "claude", look).OK().Shows("EXAMPLE").Omits("PUSH", "has a key")
		u.Run("inspect", "claude").OK().Shows("push/SKILL.md, since it has a key")
		u.NoLeak("~/.local/share/aisb", (*secrets)[0], "EXAMPLE")
	})
}

func TestAPluginsGuardFailsClosed(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u = withStandIns(u)
		const text = `{"hooks": {"PreToolUse": [{"hooks": [{"command": "$(cat which)"}]}]}}`
		dir := u.Path("~/.claude/plugins/cache/m/guard/1")
		u.Write("~/.claude/settings.json", `{"enabledPlugins": {"guard@m": true}}`)
		u.Write("~/.claude/plugins/installed_plugins.json", `{"plugins": {"guard@m": [{"installPath": "`+dir+`"}]}}`)
		for _, name := range []string{"hooks/hooks.json", ".claude-plugin/plugin.json"} {
			file := u.Write("~/.claude/plugins/cache/m/guard/1/"+name, text)
			run := strings.Replace(runGuard, "~/.claude/settings.json", file, 1)
			u.Sh(run).OK().Prints("0\n1\n127\n")
			as(u, "claude", run+"; ! (echo >"+file+")").OK().Prints("0\n1\n2\n")
		}
	})
}

func TestAPluginsKeysStayOut(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u = withStandIns(u)
		const plugin = "~/.claude/plugins/cache/m/db/1"
		u.Write("~/.claude/settings.json", `{"enabledPlugins": {"db@m": true}}`)
		u.Write("~/.claude/plugins/installed_plugins.json", `{"plugins": {"db@m": [{"installPath": "`+u.Path(plugin)+`"}]}}`)
		u.Write(plugin+"/.mcp.json", `{"plain": {"command": "${CLAUDE_PLUGIN_ROOT}/PLAIN"},
			"db": {"command": "sh", "env": {"DB": "sesame", "DATA": "${CLAUDE_PLUGIN_ROOT}/data"}}}`)
		for agent, dir := range map[string]string{"claude": plugin, "pi": "~/.pi/agent/npm/node_modules/@me/db"} {
			look := "grep -rh '' " + u.Path(dir)
			u.Write(dir+"/index.js", "CODE")
			u.Write(dir+"/.npmrc", "fund=false")
			u.Write(dir+"/config.json", `{"a": "SETTING"}`)
			as(u, agent, look).OK().Shows("CODE", "fund=false", "SETTING").Omits("sesame")

			u.Write(dir+"/.env", "A=sesame")
			u.Write(dir+"/.git/config", "[remote \"origin\"]\nurl = https://sesame@a.test/db")
			u.Write(dir+"/node_modules/dep/lib/.env", "A=sesame")
			as(u, agent, look).OK().Shows("CODE").Omits("sesame").Says("/.env, since", ".git/config, since")
			u.Write(dir+"/.npmrc", "//a.test/:_authToken=sesame") // in place, so its directory does not change
			as(u, agent, look).OK().Shows("CODE").Omits("sesame", "/.env").Says(".npmrc, since")
			as(u, agent, look).OK().Shows("CODE").Omits("sesame", "not bridged")
		}
		look := "cat " + u.Path(plugin) + "/.mcp.json; echo DB=$DB"
		u.Run("inspect", "claude").OK().Shows("the MCP server db", "add --env DB")
		as(u, "claude", look, "--env", "DB").OK().Shows("PLAIN", `"${DB}"`, "ROOT}/data", "DB=sesame")
		u.NoLeak("~/.local/share/aisb", "sesame", "gate allow HOST")
		as(u, "claude", "cat "+u.Path(plugin)+"/.env", "--mount", "~/.claude/plugins/cache").OK().Prints("A=sesame")
	})
}

func TestAProjectOfDotfiles(t *testing.T) {
	u := withStandIns(lab.AsUser(t))
	u.Write("claude/settings.json", `{"model": "mine"}`)
	u.Sh("ln -s $PWD/claude ~/.claude").OK()
	as(u, "claude", "cat ~/.claude/settings.json; touch claude/CLAUDE.md other; true").OK().Shows("mine")
	u.Sh("ls other claude").Prints("other\n\nclaude:\nsettings.json\n")
}

func TestClaudesStateIsALoginOnlyWithAKey(t *testing.T) {
	u := lab.AsUser(t)
	u.Sandbox(`echo '{"numStartups": 1}' >~/.claude.json`).OK()
	u.Run("home", "show").OK().Omits(".claude.json")
	u.Sandbox(`echo '{"primaryApiKey": "k"}' >~/.claude.json`).OK()
	u.Run("home", "show").OK().Shows(".claude.json")
}

func TestAWorktreeHasItsCheckoutsSettings(t *testing.T) {
	u := withStandIns(lab.AsUser(t))
	repository(u)
	u.Sh("git worktree add -q ~/linked && mkdir ~/forged && cp ~/linked/.git ~/forged").OK()
	u.Write("~/linked/.env", "hidden")
	u.Write("~/.config/aisb/config.toml", "[project.'"+u.Project+"']\nmask = ['.env']\nallow = ['a.test']\n")
	u.Write("~/.claude.json", `{"projects": {"`+u.Project+`": {"disabledMcpjsonServers": ["declined"]}}}`)
	as(u.In("~/linked"), "claude", "cat .env ~/.claude/settings.json; curl -sS a.test").OK().
		Shows("declined", lab.Hello("a.test")).Omits("hidden")
	u.In("~/forged").Run("gate", "check", "a.test").Exits(1)
}

func TestARunCannotOutweighAGuardInLaterRuns(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u = withStandIns(u)
		const look = "cd ~/.gemini; cat policies/* settings.json"
		u.Write("~/.gemini/settings.json", `{"theme": "MINE"}`)
		as(u, "gemini", `cd ~/.gemini; mkdir policies; echo OWN-POLICY >policies/own.toml
			echo '{"theme": "KEPT", "tools": {"allowed": ["OWN-TOOL"]}}' >settings.json`).OK()
		as(u, "gemini", look).OK().Shows("OWN-POLICY", "OWN-TOOL").Omits("could outweigh")
		u.Write("~/.gemini/policies/my.toml", "MY-POLICY")
		as(u, "gemini", look).OK().Shows("MY-POLICY", "KEPT").Omits("OWN-").
			Says("a run added policies/own.toml", "a run set tools.allowed")
		as(u, "gemini", "grep -rh '' ~/.gemini/added.aside-*").OK().Shows("OWN-POLICY", "OWN-TOOL").Omits("could outweigh")
	})
}

func TestClaudesRulesFollowTheHome(t *testing.T) {
	u := withStandIns(lab.AsUser(t))
	u.Write("~/.claude/settings.json", `{"permissions": {"deny": ["Read(/`+u.Path("~/.agents")+`/**)", "Read(~/p/.env)"]}}`)
	as(u, "claude", "cat ~/.claude/settings.json").OK().Shows(`"Read(~/.agents/**)"`, `"Read(/`+u.Path("~/p")+`/.env)"`)
}

func TestAGuardThatNamesWhatItProtects(t *testing.T) {
	u := withStandIns(lab.AsUser(t))
	guard := func(command string) {
		u.Write("~/.claude/settings.json",
			`{"hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": "`+command+`"}]}]}}`)
	}
	guard("! grep -q /etc/passwd")
	as(u, "claude", "true").OK()
	refuse := "! grep -qF " + u.Write("~/.aws/credentials", "hush")
	guard(refuse)
	as(u, "claude", "true").Exits(ownError).Says("if the agent may read that too", "put the command in a script")
	guard("sh " + u.Write("~/.claude/hooks/guard", refuse))
	as(u, "claude", "cat ~/.claude/hooks/guard").OK().Prints(refuse)
}
