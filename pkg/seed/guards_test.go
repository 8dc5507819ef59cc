package seed

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// madeUpKey is in two parts, so that this file does not hold it.
const madeUpKey = "ghp_" + "Zk3Qw8Lm5Tx9Rb2Vn7Hc4Jd6Fg1Ps0WyKqNt"

func hookSettings(event, command string) string {
	return fmt.Sprintf(`{"hooks": {%q: [{"hooks": [{"type": "command", "command": %q}]}]}}`, event, command)
}

func TestAFileWithAKeyIsLeftOut(t *testing.T) {
	p := newAgentPair(t, Claude())
	names := []string{"CLAUDE.md", "commands/push.md", "skills/s/SKILL.md", "skills/s/run.sh", "hooks/notify"}
	p.host("settings.json", hookSettings("Stop", "sh ~/.claude/hooks/notify"))
	for _, name := range names {
		p.host(name, "MINE\nexport API_KEY=YOUR_KEY # such as sk-...")
	}
	if said, _ := p.seed(); said != "" {
		t.Errorf("of examples it said %s", said)
	}
	for _, name := range names {
		p.wantIn(p.read(name), "MINE")
		p.host(name, "MINE\nexport GH="+madeUpKey)
	}
	said, _ := p.seed()
	for _, name := range names {
		p.wantIn(said, name+", since it has a key written in it (line 2")
		if text := p.read(name); strings.Contains(text+said, madeUpKey) || strings.Contains(text, "MINE") {
			t.Errorf("%s is %q, and it said %s", name, text, said)
		}
	}
	p.wantIn(said+p.read("CLAUDE.md"), "a Stop hook", "BRIEFING")
	if again, _ := p.seed(); again != "" {
		t.Errorf("it then said %s", again)
	}
}

func TestAGuardWithAKeyStopsTheStart(t *testing.T) {
	const script = "extensions/g/index.ts"
	guard := hookSettings("PreToolUse", "sh ~/.claude/hooks/guard")
	for _, c := range []struct {
		agent   Agent
		withKey string
		others  map[string]string
		stops   bool
	}{
		{Claude(), "hooks/guard", map[string]string{"settings.json": guard}, true},
		{Claude(), "hooks/two.sh", map[string]string{"settings.json": guard, "hooks/guard": ". one", "hooks/one": ". two.sh"}, true},
		{Claude(), "hooks/two.sh", map[string]string{"settings.json": guard, "hooks/guard": "true"}, false},
		{Codex(""), "rules/my.rules", nil, true},
		{Agent{Dir: ".mine", Guards: []string{"hooks"}}, "hooks/guard", nil, true},
		{PiAgent(), "extensions/g/keys.ts", map[string]string{script: `pi.on("tool_call")`}, true},
		{PiAgent(), "extensions/g/keys.ts", map[string]string{script: `pi.on("turn_end")`}, false},
	} {
		p := newAgentPair(t, c.agent)
		for name, text := range c.others {
			p.host(name, text)
		}
		p.host(c.withKey, "")
		p.seed()
		p.host(c.withKey, madeUpKey)
		if c.stops {
			p.wantRefusal("guards the agent", c.withKey, "has a key")
		} else {
			said, _ := p.seed()
			p.wantIn(said, c.withKey+", since it has a key")
		}
	}
}

func TestAnUnchangedFileIsNotScannedAgain(t *testing.T) {
	p := newAgentPair(t, Claude())
	p.host("commands/a.md", "")
	b, err := p.agent.Load(Host{Home: p.home})
	p.check(err)
	for stamp := range b.Scanned {
		b.Scanned[stamp] = "REMEMBERED"
	}
	again, err := p.agent.Load(Host{Home: p.home, Scans: b.Scanned})
	p.check(err)
	p.wantIn(fmt.Sprint(again.LeftOut), "REMEMBERED")
	p.host("commands/a.md", "changed")
	if again, err = p.agent.Load(Host{Home: p.home, Scans: b.Scanned}); err != nil || again.LeftOut != nil {
		t.Errorf("after a change it left out %q, %v", again.LeftOut, err)
	}
}

func TestCodexKeepsItsTrustInHooks(t *testing.T) {
	// Codex 0.177 wrote this for the guard below.
	const trusted = "sha256:5696879124d7fef0ec438462a846976555d226e19b00c8b24e1b1385b027e086"
	const guard, key = "~/.codex/hooks/guard", "/hooks.json:pre_tool_use:0:0"
	p := newAgentPair(t, Codex(""))
	p.host("hooks/guard", "")
	p.host("hooks.json", hookSettings("PreToolUse", guard))
	p.seed()
	if strings.Contains(p.read("config.toml"), "trusted") {
		t.Error("a hook has gained trust")
	}
	p.host("config.toml", "[hooks.state.'"+p.Dir+key+"']\ntrusted_hash = '"+trusted+"'\n")
	p.host("AGENTS.md", "shadowed")
	p.host("AGENTS.override.md", "mine")
	p.seed()
	inside := fmt.Sprintf(failClosed, guard)
	p.wantJSON("hooks.json", hookSettings("PreToolUse", inside))
	p.wantIn(p.read("config.toml"), "/home/me/.codex"+key,
		hookDigest("PreToolUse", nil, Object{"type": "command", "command": inside}))
	p.wantIn(p.read("AGENTS.override.md"), "mine", "BRIEFING")

	p.host("hooks.json", hookSettings("PreToolUse", guard+" --changed"))
	p.wantRefusal("guards the agent", "review it with /hooks")
}

func TestAGuardWithoutAShellFailsClosed(t *testing.T) {
	p := newAgentPair(t, Claude())
	p.write(p.home+"/a b", "")
	for program, want := range map[string]int{"test": 0, "false": 1, "missing": 2} {
		p.host("settings.json", `{"hooks": {"PreToolUse": [{"hooks": [{"command": "`+program+`", "args": ["./a b", "-ef", "./a b"]}]}]}}`)
		p.seed()
		group := object(p, p.read("settings.json")).child("hooks").list("PreToolUse")[0]
		hook := asObject(asObject(group).list("hooks")[0])
		cmd := exec.Command(hook.text("command"))
		cmd.Dir = p.home
		for _, arg := range hook.list("args") {
			cmd.Args = append(cmd.Args, arg.(string))
		}
		if err := cmd.Run(); cmd.ProcessState.ExitCode() != want {
			t.Errorf("%s ends with %v, want %d", program, err, want)
		}
	}
}

func TestWhatARunAddsDoesNotOutweighAGuard(t *testing.T) {
	for _, c := range []struct {
		agent                  Agent
		guard, guardText       string
		added                  []string
		settings, settingsText string
	}{
		{
			Claude(), "settings.json", `{"permissions": {"deny": ["Bash"]}}`,
			[]string{"hooks/json.py"},
			"settings.json", `{"model": "KEPT", "env": {"ADDED": "1"}, "hooks": {"ADDED": []}, "enabledPlugins": {"ADDED": true}}`,
		},
		{
			Codex(""), "rules/my.rules", "",
			[]string{"rules/own.rules", ".env"},
			"config.toml", "model = 'KEPT'\nprofile = 'ADDED'\n[hooks.state.ADDED]\nenabled = false",
		},
		{
			Gemini(), "policies/my.toml", "",
			[]string{"policies/own.toml", "extensions/own/hooks/hooks.json", ".env"},
			"settings.json", `{"theme": "KEPT", "tools": {"allowed": ["ADDED"]}}`,
		},
		{
			Opencode(), "opencode.json", `{"permission": "deny"}`,
			[]string{"agents/build.md", "plugins/own.js", "tools/bash.ts"},
			"opencode.jsonc", `{"theme": "KEPT", "agent": {"build": {"permission": "ADDED"}}}`,
		},
		{
			PiAgent(), "extensions/a.ts", `pi.on("tool_call")`,
			[]string{"extensions/own.ts"},
			settingsFile, `{"theme": "KEPT", "packages": ["ADDED"], "defaultProjectTrust": "ADDED"}`,
		},
	} {
		p := newAgentPair(t, c.agent)
		p.check(os.MkdirAll(p.Dir, 0o700))
		if c.guard == "extensions/a.ts" {
			p.host(c.guard, "no guard yet")
		}
		p.seed()
		for _, name := range append(c.added, "skills/own/SKILL.md", "hooks/logs/own.log") {
			p.sandbox(name, "a run's")
		}
		p.sandbox(c.settings, c.settingsText)
		if said, _ := p.seed(); said != "" || !strings.Contains(p.read(c.settings), "ADDED") {
			t.Errorf("with no guard in %s, it said %q and left %s", c.agent.Dir, said, p.read(c.settings))
		}

		p.host(c.guard, c.guardText)
		said, _ := p.seed()
		for _, name := range c.added {
			aside, _ := filepath.Glob(p.inHome("added.aside-*/" + name))
			if exists(p.inHome(name)) || len(aside) != 1 || !strings.Contains(said, "a run added "+firstSegment(name)) {
				t.Errorf("%s was not moved aside and named: %s", p.inHome(name), said)
			}
		}
		if text := p.read(c.settings); strings.Contains(text, "ADDED") || !strings.Contains(text, "KEPT") {
			t.Errorf("%s is %s", p.inHome(c.settings), text)
		}
		saved, _ := filepath.Glob(p.inHome("added.aside-*/" + c.settings))
		if len(saved) != 1 {
			t.Fatalf("%s has the copies %q", c.settings, saved)
		}
		p.wantIn(p.read(strings.TrimPrefix(saved[0], p.inHome(""))), "ADDED")
		if again, _ := p.seed(); again != "" || p.read("skills/own/SKILL.md") == "" || p.read("hooks/logs/own.log") == "" {
			t.Errorf("%s lost what is harmless, or it then said %q", c.agent.Dir, again)
		}
	}
}

func TestWhatRestrictsNothingIsNoGuard(t *testing.T) {
	for _, c := range []struct {
		agent      Agent
		name, text string
		isGuard    bool
	}{
		{Claude(), "settings.json", hookSettings("Stop", "true"), false},
		{Claude(), "settings.json", hookSettings("PreToolUse", "true"), true},
		{Claude(), "settings.json", `{"permissions": {"deny": []}, "disableAllHooks": false}`, false},
		{Claude(), "hooks/notify", "", false},
		{Codex(""), "config.toml", "approval_policy = 'never'", false},
		{Codex(""), "config.toml", "approval_policy = 'untrusted'", true},
		{Gemini(), "settings.json", `{"security": {"folderTrust": {"enabled": false}}}`, false},
		{Opencode(), "opencode.json", `{"tools": {"bash": false}}`, true},
	} {
		p := newAgentPair(t, c.agent)
		p.host(c.name, c.text)
		b, err := p.load()
		p.check(err)
		if b.Seal.applies() != c.isGuard {
			t.Errorf("%s with %s is a guard: %v", c.name, c.text, !c.isGuard)
		}
	}
}

func TestARunsEditOfAnOverrideIsNotLost(t *testing.T) {
	const name = "agents/build.md"
	p := newAgentPair(t, Opencode())
	p.host(name, "first")
	p.seed()
	p.sandbox(name, "a run's")
	if said, _ := p.seed(); said != "" || p.read(name) != "a run's" {
		t.Errorf("with no guard, it said %q and left %q", said, p.read(name))
	}
	p.host("opencode.json", `{"permission": "deny"}`)
	said, _ := p.seed()
	p.wantIn(said+p.read(name), "a run changed "+name, "first")
	p.host(name, "second")
	said, _ = p.seed()
	aside, _ := filepath.Glob(p.inHome("added.aside-*/" + name))
	if said != "" || p.read(name) != "second" || len(aside) != 1 {
		t.Fatalf("it then said %q, left %q and set aside %q", said, p.read(name), aside)
	}
	p.wantIn(p.read(strings.TrimPrefix(aside[0], p.inHome(""))), "a run's")
}

func TestACodexProfileCanHoldTheTrust(t *testing.T) {
	const key = "/config.toml:pre_tool_use:0:0"
	digestOf := func(command string) string {
		return hookDigest("PreToolUse", nil, Object{"type": "command", "command": command})
	}
	p := newAgentPair(t, Codex("work"))
	p.host("config.toml", "[[hooks.PreToolUse]]\nhooks = [{type = 'command', command = 'true'}]\n")
	p.host("work.config.toml", "[hooks.state.'"+p.Dir+key+"']\ntrusted_hash = '"+digestOf("true")+"'\n")
	p.seed()
	p.wantIn(p.read("work.config.toml"), "/home/me/.codex"+key, digestOf(fmt.Sprintf(failClosed, "true")))
}

func TestAnExtensionThatTheHostDropsGoesInSilence(t *testing.T) {
	p := newAgentPair(t, PiAgent())
	p.host("extensions/guard.ts", `pi.on("tool_call")`)
	p.host("extensions/old/src/index.ts", "")
	p.host("extensions/old/node_modules/a/index.js", "")
	p.seed()
	p.check(os.RemoveAll(filepath.Join(p.Dir, "extensions/old")))
	if said, _ := p.seed(); said != "" || exists(p.inHome("extensions/old")) {
		t.Errorf("it said %q, or left the directory", said)
	}
}

func TestALinkedExtensionIsAGuard(t *testing.T) {
	p := newAgentPair(t, PiAgent())
	p.check(os.MkdirAll(p.Dir+"/extensions", 0o700))
	p.check(os.Symlink(p.home+"/dotfiles/mine", p.Dir+"/extensions/mine"))
	for event, isGuard := range map[string]bool{"turn_end": false, "tool_call": true} {
		p.write(p.home+"/dotfiles/mine/index.ts", `pi.on("`+event+`")`)
		b, err := p.load()
		p.check(err)
		if b.Seal.applies() != isGuard {
			t.Errorf("one that handles %s is a guard: %v", event, !isGuard)
		}
	}
}

func TestAPluginOutOfReachStopsTheStartIfItGuards(t *testing.T) {
	for _, name := range []string{"hooks/hooks.json", ".claude-plugin/plugin.json", "config/more-hooks.json"} {
		p := newAgentPair(t, Claude())
		p.host("settings.json", `{"enabledPlugins": {"p@m": true}}`)
		p.host("plugins/installed_plugins.json", `{"plugins": {"p@m": [{"installPath": "`+p.home+`/far"}]}}`)
		p.write(p.home+"/far/"+name, hookSettings("Stop", "true"))
		p.seed()
		p.write(p.home+"/far/"+name, hookSettings("PreToolUse", "true"))
		p.wantRefusal("the plugin p@m guards the agent")
	}
}
