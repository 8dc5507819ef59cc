package seed

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// agentPair is a user's home and a sandbox's, which has the system and what flags give it.
type agentPair struct {
	*pair
	agent Agent
	home  string
	flags []string
}

func newAgentPair(t *testing.T, agent Agent) *agentPair {
	t.Setenv("XDG_CONFIG_HOME", "")
	agent.Variable = "XDG_CONFIG_HOME"
	p := &agentPair{pair: newPair(t), agent: agent, home: t.TempDir()}
	p.Dir, p.place.Dir = filepath.Join(p.home, agent.Dir), agent.Dir
	return p
}

func (p *agentPair) load() (*Bridge, error) {
	shown := append(p.agent.Shown(p.Dir), "/usr", "/bin")
	h := Host{
		Home: p.home, ContainerHome: "/home/me", Project: p.home + "/src/linked", Checkout: "/main",
		Briefing: "BRIEFING", Mounted: p.agent.Shown(p.Dir),
		Shows: func(path string) bool {
			return slices.ContainsFunc(shown, func(dir string) bool { return strings.HasPrefix(path+"/", dir+"/") })
		},
		ToReach: func(endpoint string) string {
			if slices.Contains(p.flags, endpoint) {
				return ""
			}
			return "--allow " + endpoint
		},
		Passes: func(name string) bool { return slices.Contains(p.flags, name) },
		Getenv: func(name string) string {
			return map[string]string{"SET": "value", "DOTFILES": p.home + "/dotfiles"}[name]
		},
	}
	if p.agent.Dir == PiAgent().Dir {
		p.Host = &h
		return p.Load()
	}
	return p.agent.Load(h)
}

// seed does what a run does, and returns all that it said, and the variables that it added.
func (p *agentPair) seed() (said, env string) {
	p.Helper()
	b, err := p.load()
	p.check(err)
	notes, err := b.PlantAt(p.place)
	p.check(err)
	return strings.Join(append(b.Notes, notes...), "\n"), strings.Join(b.Env, " ")
}

func (p *agentPair) wantRefusal(parts ...string) {
	p.Helper()
	_, err := p.load()
	p.wantIn(fmt.Sprint(err), parts...)
}

func TestServers(t *testing.T) {
	for _, c := range []struct{ server, says, flags, inside, env string }{
		{server: `{"command": "sh", "args": ["-c", "true"]}`, inside: `{"command": "sh", "args": ["-c", "true"]}`},
		{`{"command": "npx"}`, "add --allow @npm", "@npm", `{"command": "npx"}`, ""},
		{`{"url": "https://a.test/mcp"}`, "add --allow https://a.test", "https://a.test", `{"url": "https://a.test/mcp"}`, ""},
		{`{"command": "sh", "env": {"K": "hush"}}`, "add --env K", "K", `{"command": "sh", "env": {"K": "${K}"}}`, "K=hush"},
		{`{"command": "sh", "env": {"K": "$SET"}}`, "add --env SET", "SET", `{"command": "sh", "env": {"K": "$SET"}}`, ""},
		{`{"command": "sh", "args": ["${SET}"]}`, "add --env SET", "SET", `{"command": "sh", "args": ["${SET}"]}`, ""},
		{
			`{"url": "https://a.test", "headers": {"X-Key": "hush"}}`,
			"add --allow https://a.test --secret MCP_S_X_KEY=a.test", "https://a.test MCP_S_X_KEY",
			`{"url": "https://a.test", "headers": {"X-Key": "${MCP_S_X_KEY}"}}`, "MCP_S_X_KEY=hush",
		},
		{server: `{"url": "https://a.test?k=hush"}`, says: "a login or a query"},
		{server: `{"url": "https://a.test?a=${SET}&k=hush"}`, says: "a login or a query"},
		{
			`{"command": "sh", "args": ["-a", "hush", "-p", "8080"]}`, "add --env MCP_S_ARG_2", "MCP_S_ARG_2",
			`{"command": "sh", "args": ["-a", "${MCP_S_ARG_2}", "-p", "8080"]}`, "MCP_S_ARG_2=hush",
		},
		{server: `{"command": "sh", "args": ["-a", 123456]}`, says: "hold a key"},
		{server: `{"command": "mysql -phush"}`, says: "hold a key"},
		{server: `{"command": "sh", "args": ["--api-key", "hush"]}`, says: "hold a key"},
		{server: `{"command": "sh", "args": ["--token=hush"]}`, says: "hold a key"},
		{server: `{"command": "sh", "args": ["postgres://me:hush@db"]}`, says: "hold a key"},
		{server: `{"command": "sh", "env": {"K": "!pass hush"}}`, says: "export the value as K"},
		{server: `{"command": "sh", "args": ["/etc"]}`, says: "add --mount /etc"},
		{server: `{"command": "sh", "args": ["--config", "{\"apiKey\":\"hush\"}"]}`, says: "hold a key"},
		{server: `{"command": "sh", "args": ["host=db password=hush"]}`, says: "hold a key"},
		{server: `{"command": "sh", "args": ["--pat", "hush5e9c1e5b2d4086af13c9e7d5"]}`, says: "hold a key"},
		{server: `{"url": "https://a.test/s/hush5e9c1e5b2d4086af13c9e7d5/mcp"}`, says: "a key in its path"},
		{server: `{"url": "https://a.test/00000000-1111-2222-3333-444444444444"}`, says: "a key in its path"},
		{server: `{"command": "docker"}`, says: "starts a container"},
	} {
		t.Run(c.server, func(t *testing.T) {
			p := newAgentPair(t, Gemini())
			p.host("settings.json", `{"theme": "t", "mcpServers": {"s": `+c.server+`}}`)
			if c.says != "" {
				said, env := p.seed()
				p.wantIn(said, "the MCP server s", c.says)
				p.wantJSON("settings.json", `{"theme": "t", "mcpServers": {}}`)
				if again, _ := p.seed(); again != "" || strings.Contains(said+env, "hush") {
					t.Errorf("it said %q and then %q, with the variables %q", said, again, env)
				}
			}
			if c.inside == "" {
				return
			}
			p.flags = strings.Fields(c.flags)
			if said, env := p.seed(); said != "" || env != c.env {
				t.Errorf("it said %q, with the variables %q; want %q", said, env, c.env)
			}
			p.wantJSON("settings.json", `{"theme": "t", "mcpServers": {"s": `+c.inside+`}}`)
		})
	}
}

func TestNoValueOfAServerReachesTheSeed(t *testing.T) {
	pairs := map[*agentPair][2]string{
		newAgentPair(t, Claude()):   {"../.claude.json", `{"mcpServers": {"s": {"env": {"K": %q}, "headers": {"H": %[1]q}}}}`},
		newAgentPair(t, PiAgent()):  {"mcp.json", `{"mcpServers": {"s": {"env": {"K": %q}, "headers": {"H": %[1]q}}}}`},
		newAgentPair(t, Opencode()): {"opencode.json", `{"mcp": {"s": {"environment": {"K": %q}, "headers": {"H": %[1]q}}}}`},
		newAgentPair(t, Codex("")):  {"config.toml", "[mcp_servers.s]\nenv = {K = %q}\nhttp_headers = {H = %[1]q}"},
	}
	around := rapid.SliceOfN(rapid.SampledFrom([]string{"$", "{", "}", "SET", "env:", ":-", "Bearer ", "!"}), 0, 4)
	rapid.Check(t, func(t *rapid.T) {
		value := strings.Join(around.Draw(t, "before"), "") + "-hunter2" + strings.Join(around.Draw(t, "after"), "")
		flags := rapid.SampledFrom([][]string{nil, {"K", "MCP_S_H", "SET"}}).Draw(t, "flags")
		for p, file := range pairs {
			p.flags = flags
			p.host(file[0], fmt.Sprintf(file[1], value))
			b, err := p.load()
			if err != nil {
				t.Fatal(err)
			}
			if seed, _ := json.Marshal(b.Seed); strings.Contains(fmt.Sprint(string(seed), b.Notes), "hunter2") ||
				flags == nil && len(b.Env) > 0 {
				t.Fatalf("the value is in %s, %q or %q", seed, b.Notes, b.Env)
			}
		}
	})
}

func TestHooks(t *testing.T) {
	hooks := func(event, command string) string {
		return fmt.Sprintf(`{"hooks": {%q: [{"hooks": [{"command": %q}]}]}}`, event, command)
	}
	p := newAgentPair(t, Claude())
	p.host("hooks/guard", "#!/bin/sh\n")
	for name, text := range map[string]string{"tool": "", ".claude/hooks/odd": "#!" + p.home + "/tool\n"} {
		p.check(os.WriteFile(filepath.Join(p.home, name), []byte(text), 0o700))
	}
	for command, inside := range map[string]string{
		"sh " + p.Dir + "/hooks/guard >>~/tool": "sh /home/me/.claude/hooks/guard >>~/tool",
		`sh "$HOME"/.claude/hooks/guard`:        `sh "$HOME"/.claude/hooks/guard`,
		"grep -q https://a.test ~/missing":      "grep -q https://a.test ~/missing",
	} {
		p.host("settings.json", hooks("PreToolUse", command))
		p.seed()
		p.wantJSON("settings.json", hooks("PreToolUse", fmt.Sprintf(failClosed, inside)))
	}
	for command, says := range map[string]string{
		"~/tool": "--tool " + p.home + "/tool", `sh "$HOME"/tool`: "--tool", "~/.claude/hooks/odd": "--tool " + p.home + "/tool",
		"curl https://a.test/ok": "--allow https://a.test", "TOKEN=0123456789abcdef0 true": "has a key", // gitleaks:allow
	} {
		p.host("settings.json", hooks("PreToolUse", command))
		p.wantRefusal("a PreToolUse hook guards the agent", says, "--no-bridge")
		p.host("settings.json", hooks("Stop", command))
		b, err := p.load()
		p.check(err)
		p.wantIn(fmt.Sprint(b.LeftOut), "a Stop hook", says)
	}
}

func TestGuardsThatAShellFinds(t *testing.T) {
	p := newAgentPair(t, Claude())
	for _, name := range []string{"My Tools/g", "dotfiles/hooks/g", ".claude/hooks/my g", ".claude/hooks/g"} {
		p.write(filepath.Join(p.home, name), "test -n $WORD")
	}
	guard := func(command string) string {
		return fmt.Sprintf(`{"hooks": {"PreToolUse": [{"hooks": [{"command": %q}]}]}}`, command)
	}
	for command, says := range map[string]string{
		`"$HOME/My Tools/g"`: "My Tools/g", "$DOTFILES/hooks/g": "--tool " + p.home + "/dotfiles/hooks/g",
		"sh ${UNSET:-$HOME}/dotfiles/hooks/g": "--tool", "cd ~/dotfiles && hooks/g": "--mount " + p.home + "/dotfiles",
		`grep -q "$SET"`: "--env SET",
	} {
		p.host("settings.json", guard(command))
		p.wantRefusal("guards the agent", says)
	}
	for command, inside := range map[string]string{
		`"${HOME}/.claude/hooks/my g"`:            `"${HOME}/.claude/hooks/my g"`,
		`sh "` + p.Dir + `/hooks/my g"`:           `sh '/home/me/.claude/hooks/my g'`,
		"cd " + p.Dir + "/hooks && ./g":           "cd '/home/me/.claude/hooks' && ./g",
		"$DOTFILES/../.claude/hooks/g":            "'/home/me/.claude/hooks/g'",
		`"$CLAUDE_PROJECT_DIR"/g; echo "$own $?"`: `"$CLAUDE_PROJECT_DIR"/g; echo "$own $?"`,
	} {
		p.host("settings.json", guard(command))
		p.seed()
		p.wantJSON("settings.json", guard(fmt.Sprintf(failClosed, inside)))
	}
	for _, command := range []string{`grep -q "${WORD:-x}"`, "sh ~/.claude/hooks/g", "sh " + p.Dir + "/hooks/g"} {
		p.host("settings.json", `{"env": {"WORD": "mine"}, `+guard(command)[1:])
		p.flags = nil
		p.wantRefusal("guards the agent", "--env WORD")
		p.flags = []string{"WORD"}
		if said, env := p.seed(); said != "" || env != "WORD=mine" {
			t.Errorf("it said %q, with the variables %q", said, env)
		}
	}
}

func TestKeysInSettingsAndFiles(t *testing.T) {
	p := newAgentPair(t, Agent{Dir: ".mine", Copied: []string{"skills"}, Documents: []Source{{Name: "settings.json"}}})
	p.host("settings.json", `{"a": {"headers": {"Authorization": "hush", "Accept": "a", "X-Own": "${SET}"},
		"url": "https://me:hush@a.test", "home": "https://a.test", "moreHeaders": ["Authorization: Bearer hushhush"]}}`)
	for name := range strings.FieldsSeq(".env.local prod.env .npmrc .env.example") {
		p.host("skills/s/"+name, "")
	}
	said, _ := p.seed()
	p.wantIn(said, "a.headers.Authorization, a.moreHeaders, a.url", ".env.local", "prod.env", ".npmrc")
	p.wantJSON("settings.json", `{"a": {"headers": {"Accept": "a", "X-Own": "${SET}"}, "home": "https://a.test"}}`)
	if copied, _ := os.ReadDir(p.inHome("skills/s")); len(copied) != 1 || copied[0].Name() != ".env.example" {
		t.Errorf("it copied %v", copied)
	}
}

func TestClaudeInAWorktree(t *testing.T) {
	p := newAgentPair(t, Claude())
	p.host("../.claude.json", `{"mcpServers": {"off": {}}, "projects": {"/main": {"mcpServers": {"own": {}},
		"disabledMcpServers": ["off"], "disabledMcpjsonServers": ["repo"]}}}`)
	p.host("projects/-main/memory/MEMORY.md", "")
	p.write(p.home+"/src/CLAUDE.md", "")
	said, _ := p.seed()
	p.wantJSON("../.claude.json", `{"mcpServers": {"own": {}}}`)
	p.wantJSON("settings.json", `{"disabledMcpjsonServers": ["off", "repo"]}`)
	p.wantIn(said, "projects/-main/memory", "--tool "+p.home+"/src/CLAUDE.md")

	p.host("../.claude.json", `{"projects": {"/main": {"disabledMcpjsonServers": ["alone"]}}}`)
	p.seed()
	p.wantJSON("settings.json", `{"disabledMcpjsonServers": ["alone"]}`)

	p.host("settings.json", `{"env": {"CLAUDE_CODE_USE_BEDROCK": "1"}}`)
	p.wantRefusal("another service", "--env CLAUDE_CODE_USE_BEDROCK")
}

func TestAHostEditThatCannotArriveIsNamed(t *testing.T) {
	p := newAgentPair(t, Claude())
	p.host("CLAUDE.md", "first")
	p.seed()
	p.sandbox("CLAUDE.md", "a run's")
	before, _ := p.seed()
	p.host("CLAUDE.md", "the second")
	said, _ := p.seed()
	p.wantIn(said, "CLAUDE.md has changed", "remove ~/.claude/CLAUDE.md")
	if after, _ := p.seed(); before+after != "" {
		t.Errorf("it also said %q and %q", before, after)
	}
}

func TestCodexsLimits(t *testing.T) {
	const mine = "default_permissions = 'mine'\n[permissions.mine]\n"
	const inProject = "[permissions.mine.filesystem.':workspace_roots']\n"
	p := newAgentPair(t, Codex(""))
	project := p.home + "/p"
	for _, c := range []struct{ own, projects, want string }{
		{"", "", "{false [] []}"},
		{"default_permissions = ':read-only'", "", "{true [] []}"},
		{"default_permissions = ':workspace'", "sandbox_mode = 'read-only'", "{true [] []}"},
		{"sandbox_mode = 'read-only'", "sandbox_mode = 'workspace-write'", "{true [] []}"},
		{mine + "extends = 'mine'", "", "{true [] []}"},
		{mine + inProject + "'.' = 'write'\n'**/*.env' = 'deny'\ndocs = 'read'", "", "{false [~/p/**/*.env] [~/p/docs]}"},
		{
			mine + "extends = 'base'\n[permissions.base]\nextends = ':workspace'\nfilesystem = {'~/.ssh' = 'deny', ':tmpdir' = 'deny'}",
			"permissions.base.filesystem = {'~/.ssh' = 'read'}", "{false [~/.ssh] []}",
		},
	} {
		p.host("config.toml", c.own)
		p.write(project+"/.codex/config.toml", c.projects)
		limits, err := CodexLimits(p.home, p.Dir, "", project, project)
		if got := strings.ReplaceAll(fmt.Sprint(limits), p.home, "~"); got != c.want || err != nil {
			t.Errorf("%q and %q give %s, %v; want %s", c.own, c.projects, got, err, c.want)
		}
	}
}

func TestCodexsProfiles(t *testing.T) {
	p := newAgentPair(t, Codex(""))
	p.host("config.toml", "[model_providers.own]\nbase_url = 'https://a.test'\n")
	p.host("safe.config.toml", "sandbox_mode = 'read-only'\nmodel_provider = 'own'\n[mcp_servers.s]\nenv = {K = 'hush'}\n")
	said, _ := p.seed()
	p.wantIn(said, "codex -p safe")
	p.wantIn(fmt.Sprint(p.agent.Trusted(p.home)), "safe.config.toml")
	for profile, want := range map[string]bool{"": false, "safe": true, "other": false, "../.codex/safe": false} {
		if got, err := CodexLimits(p.home, p.Dir, profile, "/project", "/project"); got.ReadOnly != want || err != nil {
			t.Errorf("the profile %q is read-only: %v, %v", profile, got, err)
		}
	}
	p.agent.Documents = Codex("safe").Documents
	said, _ = p.seed()
	p.wantIn(said, "--allow https://a.test", "--env K")
	if text := p.read("safe.config.toml"); !strings.Contains(text, "'own'") || strings.Contains(text, "hush") {
		t.Errorf("the profile is %q", text)
	}
}

func TestInstructionsBringWhatTheyImport(t *testing.T) {
	p := newAgentPair(t, Claude())
	p.host("CLAUDE.md", "\ufeff@a.md\r\nAsk @someone, or see @~/.claude/rules/r.md and @~/far.md\r\n@history.jsonl")
	p.host("a.md", "@docs/b.md")
	p.host("docs/b.md", "@c.md @../a.md")
	p.host("docs/c.md", "DEEP")
	p.host("rules/r.md", "")
	p.host("history.jsonl", "hush")
	p.write(p.home+"/far.md", "")
	said, _ := p.seed()
	p.wantIn(p.read("docs/c.md"), "DEEP")
	p.wantIn(said, "~/far.md, which", "history.jsonl, which")
	p.wantIn(fmt.Sprint(p.agent.Trusted(p.home)), p.Dir+"/docs/c.md")
	if strings.Count(said, "not bridged") != 2 || exists(p.inHome("history.jsonl")) {
		t.Errorf("it copied what is no Markdown, or said too much: %s", said)
	}
}

func TestInstructionsOfAnotherName(t *testing.T) {
	for _, names := range []string{`"AGENTS.md"`, `["../up.md", "NONE.md", "AGENTS.md"]`} {
		p := newAgentPair(t, Gemini())
		p.host("settings.json", `{"context": {"fileName": `+names+`}}`)
		p.host("AGENTS.md", "MINE")
		p.seed()
		p.wantIn(p.read("AGENTS.md"), "MINE", "BRIEFING")
	}
	t.Setenv("CLAUDE_CONFIG_DIR", "")
	p := newAgentPair(t, Opencode())
	p.host("opencode.json", `{"instructions": ["~/far.md"]}`)
	p.write(p.home+"/far.md", "")
	p.write(p.home+"/.claude/CLAUDE.md", "CLAUDE'S")
	said, _ := p.seed()
	p.wantIn(said, "--tool "+p.home+"/far.md")
	p.wantIn(p.read("AGENTS.md"), "CLAUDE'S", "BRIEFING")
}

func TestOpencodeKeepsTheOrderOfPermissions(t *testing.T) {
	p := newAgentPair(t, Opencode())
	p.host("opencode.jsonc", "\ufeff/* mine */{\r\n"+`"model": "anthropic/m", // the best
		"permission": {"bash": {"z *": "allow", "a *": "deny",}}, "tools": {"bash": true, "*": false},
		"provider": {"other": {"options": {"apiKey": "hush"}}}, "agent": {"b": {"prompt": "{file:~/gone}"}}}`)
	for range 2 {
		said, _ := p.seed()
		p.wantIn(said, "--allow https://api.anthropic.com --secret ANTHROPIC_API_KEY=api.anthropic.com")
		p.wantIn(strings.Join(strings.Fields(p.read("config.json")), ""), `{"z*":"allow","a*":"deny"}`, `{"bash":true,"*":false}`)
		p.wantJSON("opencode.json", `{"model": "anthropic/m", "agent": {"b": {}}, "disabled_providers": ["opencode"],
			"provider": {"other": {"options": {"apiKey": "{env:OPENCODE_OTHER_API_KEY}"}}}}`)
		if strings.Contains(p.read("opencode.jsonc"), "permission") {
			t.Error("a run's permissions have lasted")
		}
		p.sandbox("config.json", `{"permission": {"bash": {"a *": "deny", "z *": "allow"}}}`)
		p.sandbox("opencode.jsonc", `{"permission": "allow"}`)
	}
}

func TestPisExtensions(t *testing.T) {
	p := newAgentPair(t, PiAgent())
	const guard = `pi.on("tool_call", block)`
	p.host("extensions/guard/index.ts", guard)
	p.host("extensions/guard/.env", "hush")
	p.host("extensions/guard/node_modules/dep/index.js", "")
	p.host("npm/node_modules/@me/tools/index.ts", guard)
	p.host("git/a.test/me/repo/index.ts", guard)
	p.write(p.home+"/own/theme.ts", "")
	p.host(settingsFile, `{"packages": ["npm:@me/tools@1", {"source": "git:git@a.test:me/repo.git@v1"}, "npm:new", "../../own"]}`)
	want := fmt.Sprintf(`{"packages": ["%s/npm/node_modules/@me/tools", {"source": "%[1]s/git/a.test/me/repo"}, "npm:new"]}`, p.Dir)
	said, _ := p.seed()
	p.wantIn(said, "the extension own", "--mount "+p.home+"/own", "guard/.env")
	p.wantJSON(settingsFile, want)

	p.sandbox("extensions/guard/index.ts", "")
	p.sandbox(settingsFile, `{"packages": [], "extensions": ["-extensions/guard"]}`)
	p.seed()
	p.wantJSON(settingsFile, want)
	link, _ := os.Readlink(p.inHome("extensions/guard/node_modules"))
	p.wantIn(p.read("extensions/guard/index.ts")+link, guard+p.Dir+"/extensions/guard/node_modules")

	p.write(p.home+"/own/guard.ts", guard)
	p.wantRefusal("the extension own guards the agent", "--mount "+p.home+"/own")
}

func TestHostFilesAsPeopleSaveThem(t *testing.T) {
	for _, c := range []struct {
		agent                        Agent
		name, clean, comment, broken string
	}{
		{Claude(), "settings.json", "{\n\"model\": \"m\"\n}\n", "", "{\n\n,}"},
		{Claude(), "../.claude.json", "{\"mcpServers\":\n{\"m\": {}}}\n", "", "{\"mcpServers\": {\"m\"\n\n,}"},
		{Codex(""), "config.toml", "model = 'm'\n", "# mine\n", "\n\nmodel\n"},
		{Codex(""), "hooks.json", "{\n\"m\": 1}\n", "", "{\n\n,}"},
		{Gemini(), "settings.json", "{\n\"model\": \"m\"\n}\n", "// mine\n/* \"too\n*/", "{\n\n/* open"},
		{Opencode(), "opencode.json", "{\n\"theme\": \"m\"\n}\n", "// mine\n", "/*\n\n*/{]"},
		{PiAgent(), "mcp.json", "{\"mcpServers\":\n{\"m\": {}}}\n", "", "{\n\n,}"},
	} {
		clean, saved := newAgentPair(t, c.agent), newAgentPair(t, c.agent)
		clean.host(c.name, c.clean)
		saved.host(c.name, "\ufeff"+strings.ReplaceAll(c.comment+c.clean, "\n", "\r\n"))
		clean.seed()
		saved.seed()
		if got, want := saved.read(c.name), clean.read(c.name); got != want || !strings.Contains(got, "m") {
			t.Errorf("%s is %q, want %q", c.name, got, want)
		}
		saved.host(c.name, c.broken)
		saved.wantRefusal(filepath.Base(c.name) + ":3: ")
	}
}

func TestTOMLKeepsWhatJSONLacks(t *testing.T) {
	const text = "a = inf\nb = [-inf, nan]\nc = 1979-05-27\nd = 1979-05-27T07:32:00Z\ne = 07:32:00\nf = 1.0\ng = 'inf'\n"
	p := newAgentPair(t, Codex(""))
	p.host("config.toml", text)
	p.seed()
	if got := p.read("config.toml"); got != text {
		t.Errorf("it became %q", got)
	}
	p.sandbox("config.toml", text+"h = nan\n")
	p.host("config.toml", strings.Replace(text, "a = inf", "a = 2", 1))
	if said, _ := p.seed(); said != "" {
		t.Errorf("it said %s", said)
	}
	p.wantIn(p.read("config.toml"), "a = 2\n", "h = nan\n")
}

func TestClaudesFirstQuestionsAreAnsweredAsOnTheHost(t *testing.T) {
	const key = "a key that is longer than twenty letters"
	state := fmt.Sprintf(`{"theme": "light", "history": "\"/other\": {}", "projects": {"/app": {"hasTrustDialogAccepted": true},
		"/seen": {"hasTrustDialogAccepted": false}}, "customApiKeyResponses": {"approved": [%q]}}`, keyTail(key))
	for _, c := range []struct {
		project, key, want string
		isApproved         bool
	}{
		{"/app", key, `{"hasCompletedOnboarding":true,"projects":{"/app":{"hasTrustDialogAccepted":true}},"theme":"light"}`, true},
		{"/seen", "another", `{"hasCompletedOnboarding":true,"theme":"light"}`, false},
		{"/other", "", `{"theme":"light"}`, false},
	} {
		host := Host{Project: c.project, Getenv: func(string) string { return c.key }}
		host.Passes = func(name string) bool { return name == ClaudeKey }
		l := newLoader(&Bridge{}, Claude(), host, "")
		got := strings.Join(strings.Fields(string(l.claudeAnswers([]byte(state)).encode())), "")
		if got != c.want || l.KeyIsApproved != c.isApproved {
			t.Errorf("%s: %s, and approved is %t", c.project, got, l.KeyIsApproved)
		}
	}
}
