package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

const (
	// The same paths serve on the host and in a sandbox.
	piSettings = "~/.pi/agent/settings.json"
	piModels   = "~/.pi/agent/models.json"

	literalKey = "sk-made-up-for-this-test"
)

func seededDir(u *lab.User) string { return homeDir(u) + "/.pi/agent" }

// withStandIns puts commands named like the agents on u's PATH. Each runs its
// last argument as a script.
func withStandIns(u *lab.User) *lab.User {
	for _, name := range []string{"pi", "claude", "codex", "gemini", "opencode", "mine"} {
		u.Write("~/bin/"+name, "#!/bin/sh\nfor script; do :; done\neval \"$script\"\n")
	}
	return u.With("PATH=" + u.Path("~/bin") + ":" + lab.SystemPath)
}

// asPi runs a script in a sandbox that was prepared for pi.
func asPi(u *lab.User, script string, flags ...string) lab.Result {
	return as(u, "pi", script, flags...)
}

// provide makes a provider with one model the host's default.
func provide(u *lab.User, baseURL, key string) {
	u.Write(piSettings, `{"defaultProvider": "lab", "defaultModel": "m"}`)
	u.Write(piModels, fmt.Sprintf(`{"providers": {"lab": {"baseUrl": %q, "apiKey": %q, "api": "openai-completions",
		"models": [{"id": "m", "reasoning": true, "thinkingLevelMap": {"xhigh": "xhigh"}}]}}}`, baseURL, key))
}

func wantJSON(t *testing.T, r lab.Result, want string) {
	t.Helper()
	var got, wanted any
	r.OK().Decode(&got)
	lab.Check(t, json.Unmarshal([]byte(want), &wanted))
	if !reflect.DeepEqual(got, wanted) {
		t.Errorf("want %s from %v", want, r)
	}
}

func TestMergeOverSeveralRuns(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u = withStandIns(u)
		u.Sandbox(`mkdir -p ~/.pi/agent && echo '{"lastChangelogVersion":"1.4.0","a":0}' >` + piSettings).OK()
		const forced = `{"defaultThinkingLevel":"xhigh",`
		for _, run := range []struct{ row, host, sees, writes string }{
			{
				"no base", `{"a":1,"b":1,"o":{"x":1,"y":1},"l":[1]}`,
				`"lastChangelogVersion":"1.4.0","a":1,"b":1,"o":{"x":1,"y":1},"l":[1]}`,
				`{"lastChangelogVersion":"1.4.0"}`,
			},
			{
				"missing", `{"a":1,"b":1,"o":{"x":1,"y":1},"l":[1]}`,
				`"lastChangelogVersion":"1.4.0","a":1,"b":1,"o":{"x":1,"y":1},"l":[1]}`,
				`{"a":9,"b":1,"o":{"x":9,"y":1},"l":[1,9],"new":9,"defaultThinkingLevel":"off"}`,
			},
			{
				"changed, untouched, invented, forced", `{"a":2,"b":2,"o":{"x":2,"y":2},"l":[2]}`,
				`"a":9,"b":2,"o":{"x":9,"y":2},"l":[1,9],"new":9}`, "",
			},
			{"dropped", `{"a":3,"o":{"x":3}}`, `"a":9,"o":{"x":9},"l":[1,9],"new":9}`, ""},
			{"the host agrees", `{"a":9,"o":{"x":4}}`, `"a":9,"o":{"x":9},"l":[1,9],"new":9}`, `{"a":9}`},
			{"agreed or removed", `{"a":5,"o":{"x":5}}`, `"a":5,"o":{"x":5}}`, ""},
		} {
			u.Write(piSettings, run.host)
			t.Log(run.row)
			wantJSON(t, asPi(u, fmt.Sprintf("cat %s; [ -z '%s' ] || echo '%[2]s' >%[1]s", piSettings, run.writes)),
				forced+run.sees)
		}
	})
}

func TestAnUnchangedHomeIsNotRewritten(t *testing.T) {
	lab.Each(t, func(_ *testing.T, u *lab.User) {
		u = withStandIns(u)
		provide(u, "https://a.test", literalKey)
		u.Write("~/.pi/agent/skills/s/run", "#!/bin/sh\n")
		const list = "~/.pi/agent/skills/s/run && find ~/.pi -printf '%p %i %C@\n'"
		before := asPi(u, list).OK().Stdout
		asPi(u, list).Prints(before)
		u.Write(piSettings, `{"theme": "light"}`)
		asPi(u, list).OK().Omits(before)
	})
}

func TestTheHookRunsOnlyWithWorkToDo(t *testing.T) {
	u := lab.AsUser(t)
	background(t, u, "plain")
	background(t, u, "first", "--agent", "pi")
	background(t, u, "unchanged", "--agent", "pi")
	u.In(u.StateRoot).Sh(`grep -rl '"hook","seed"' . | cut -d/ -f2 | uniq`).Prints("first\n")
}

func TestAHostileHome(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u = withStandIns(u)
		u.Write(piSettings, `{"theme": "dark"}`)
		u.Write("~/.pi/agent/AGENTS.md", "notes")
		const private = `{"private": "hunter2"}`
		bait := u.Write("~/private/agent/settings.json", private)
		// Each run checks what became of the last one's trap, and sets the next.
		look, planted := "cat "+piSettings+" ~/.pi/agent/AGENTS.md", ""
		for _, name := range []string{
			".pi", ".pi/agent/settings.json", ".pi/agent/.aisb-base/settings.json", ".pi/agent/AGENTS.md",
		} {
			for _, plant := range []string{"ln -s " + bait, "ln -s " + u.Path("~/private"), "mkfifo", "truncate -s 10G"} {
				asPi(u, fmt.Sprintf("%s && rm -r ~/%s && %s ~/%[2]s", look, name, plant)).OK().Shows("dark", "notes").
					Omits("hunter2").Says(planted)
				planted = "/home/sandbox/" + name + " is "
			}
		}
		asPi(u, look).OK().Shows("notes").Says(planted)
		u.Sh("find ~/private -type f -exec cat {} +").Prints(private)

		for _, name := range []string{".pi", ".pi/agent/settings.json"} {
			asPi(u, "chmod 0 ~/"+name).OK()
			r := asPi(u, "echo ran").Exits(ownError).Prints("").Says("/home/sandbox/"+name, "no access")
			_, repair, _ := strings.Cut(r.Stderr, "run: ")
			u.Sh(repair).OK()
			asPi(u, "cat "+piSettings).OK().Shows("dark")
		}
		lab.Check(t, os.Chown(u.Path(seededDir(u)+"/settings.json"), 77, 77))
		_, repair, _ := strings.Cut(asPi(u, "true").Exits(ownError).Stderr, "run: sudo ")
		lab.AsRoot(t).Sh(repair).OK()
		asPi(u, "cat "+piSettings).OK().Shows("dark")
	})
}

func TestKillingTheHookLosesNoSetting(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u = withStandIns(u)
		provide(u, "https://a.test", literalKey)
		asPi(u, `echo '{"mine": 1}' >`+piSettings+"; mkdir "+piSettings+".lock").OK()
		waiting := u.Start("sandbox", "pi", "echo ran")
		var hook int
		lab.Eventually(t, "the hook", func() bool {
			for _, p := range lab.Processes(t) {
				if strings.HasPrefix(strings.Join(p.Args, " "), "aisb-runtime hook seed") {
					hook = p.Pid
				}
			}
			return hook != 0
		})
		script := fmt.Sprintf("cat /proc/%d/cmdline /proc/%[1]d/environ %s/*/seed.json; kill -KILL %[1]d", hook, u.StateRoot)
		lab.AsRoot(t).Sh(script).OK().Shows("--job", "a.test").Omits(literalKey)
		waiting.Wait().Exits(ownError).Prints("")
		u.Sh("rmdir " + seededDir(u) + "/settings.json.lock").OK()
		asPi(u, "cat "+piSettings).OK().Shows(`"mine": 1`, `"defaultModel": "m"`)
	})
}

func TestHostFilesOfAllKinds(t *testing.T) {
	u := withStandIns(lab.AsUser(t))
	u.Write(piSettings, "\ufeff{\r\n\"theme\": \"it's \\\"é\\\" <日本> $(x)\",\r\n\"n\": 12345678901234567890.10\r\n}\r\n")
	u.Write(piModels,
		"\ufeff// mine\r\n{\"providers\": {\"lab\": {\"baseUrl\": \"https://a.test/v1\", // it's \"here\"\r\n},},}")
	seeded := asPi(u, "cat ~/.pi/agent/*.json").OK().
		Shows(`"it's \"é\" <日本> $(x)"`, "12345678901234567890.10", "https://a.test/v1").Stdout

	u.Write(piSettings, `{"theme": "new"}`)
	u.Write(piModels, "{\n// a comment\n\"providers\": "+literalKey+"}")
	oneError(t, asPi(u, "echo ran").Exits(ownError).Says(u.Path(piModels)+":3:").Omits(literalKey))
	u.Sandbox("cat ~/.pi/agent/*.json").Prints(seeded)
}

func TestBridgedKeysAndEndpoints(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u = withStandIns(u)
		provide(u, "http://a.test/v1", literalKey)
		u.Write("~/.pi/agent/auth.json", `{"other": "`+literalKey+`"}`)
		asPi(u, "curl -fs a.test; printenv PI_BRIDGE_LAB_API_KEY").OK().
			Shows(lab.Hello("a.test")+"sk-"+standIn).Omits(literalKey).Says("agent pi implies", "allow a.test:80")
		live := detach(t, u, "--agent", "pi") // a run that has ended has no state to search
		u.NoLeak("~/.local", literalKey, "PI_BRIDGE_LAB_API_KEY")
		u.NoLeak(u.StateRoot, literalKey, "PI_BRIDGE_LAB_API_KEY")
		u.Run("delete", "--force", live).OK()
		u.Sandbox("env").OK().Shows("HOME=").Omits(literalKey)

		asPi(u, "sed -i s/a.test/b.test/ "+piModels+`; echo '{"lab": {}}' >~/.pi/agent/auth.json`).OK()
		asPi(u, "cat "+piModels+"; curl -fs b.test").Fails().Shows("http://a.test/v1").
			Says("a run changed baseUrl", "auth.json has an entry for lab")
		asPi(u, "curl -fs a.test", "--net", "deny").Fails().Says("net is deny")

		port, other := lab.ServeOnHost(t, "127.0.0.1"), lab.ServeOnHost(t, "127.0.0.1")
		provide(u, "http://localhost:"+port, "$LAB_KEY")
		for _, u := range []*lab.User{u, u.With("LAB_KEY=")} {
			oneError(t, asPi(u, "echo ran").Exits(ownError).Says("LAB_KEY is unset or empty"))
		}
		asPi(u.With("LAB_KEY=k"), "printenv LAB_KEY; curl -fs localhost:"+port+" && ! curl -fs localhost:"+other).OK().
			Shows(standIn, "hello")
		u.Write(piSettings, "{}")
		asPi(u, "cat "+piModels).OK().Says("provider lab is left out: LAB_KEY").Omits(port)
	})
}

func TestKeyOfAProviderWithNoBaseURL(t *testing.T) {
	lab.ServeNames(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "the key is right:", r.Header.Get("Authorization") == "Bearer "+literalKey)
	}), "api.groq.com")
	lab.Each(t, func(_ *testing.T, u *lab.User) {
		u = withStandIns(u)
		u.Write(piModels, fmt.Sprintf(`{"providers": {"groq": {"apiKey": %q}, "azure": {"apiKey": %[1]q}}}`, literalKey))
		asPi(u, `env; curl -fsS -H "Authorization: Bearer $PI_BRIDGE_GROQ_API_KEY" https://api.groq.com`).OK().
			Shows("the key is right: true").Omits(literalKey).Says("no baseUrl", "--env PI_BRIDGE_AZURE_API_KEY")
		asPi(u, "printenv PI_BRIDGE_AZURE_API_KEY", "--env", "PI_BRIDGE_AZURE_API_KEY").OK().
			Prints(literalKey+"\n").Omits("warning: PI_BRIDGE", "not set")
	})
}

func TestThinkingIsPolicy(t *testing.T) {
	u := withStandIns(lab.AsUser(t))
	u.Write(piSettings, `{"defaultThinkingLevel": "low"}`)
	const show = `echo "$1 $2"; cat ` + piSettings
	asPi(u, show).Shows("--thinking xhigh\n", `: "xhigh"`)
	asPi(u.With("AISB_THINKING=high"), show).Shows("--thinking high\n", `: "high"`)
	asPi(u.With("AISB_THINKING=high"), show, "--thinking", "off").Shows("--thinking off\n", `: "off"`)
	asPi(u, show, "--thinking", "host").Shows(`: "low"`).Omits("--thinking")
	asPi(u, show, "--thinking", "none").Exits(ownError).Says("off, minimal, low, medium, high, xhigh, max")
	u.Run("sandbox", "pi", "list", show).Shows("list echo").Omits("--thinking")
	u.Run("sandbox", "pi", "--model", "m:low", show).Shows("--model m:low").Says("thinking low")
	u.Run("sandbox", "--agent", "pi", "--", "true").OK().Says("resuming with -c", ".pi/settings.json")

	u.Sh("rm " + piSettings).OK()
	asPi(u, "cat "+piSettings, "--thinking", "host").Prints("{}\n")
}

func TestWhatGetsNothingOfPis(t *testing.T) {
	u := withStandIns(lab.AsUser(t))
	provide(u, "https://a.test", literalKey)
	const look = `env; echo "$1 $2"; ! test -e ~/.pi`
	u.Run("sandbox", "claude", look).OK().Omits(literalKey).Says("allow api.anthropic.com:443")
	u.Run("sandbox", "codex", look).OK().Omits(literalKey).Says("allow api.openai.com:443").Shows("-c sandbox_mode")
	u.Run("sandbox", "--", "pi", look).OK().Omits(literalKey, "implies").Says("pi follows --")
	asPi(u, look, "--no-pi-config").OK().Omits(literalKey, "xhigh", "a.test")
	asPi(u, "env; ls ~/.pi/agent", "--thinking", "host", "--pi-dir", u.Mkdir("~/empty")).OK().
		Shows("\nAGENTS.md\n").Omits(standIn, ".json")
	asPi(u, look).Fails().Shows(standIn)
}

func TestLinkedPiFilesStayReadOnly(t *testing.T) {
	u := withStandIns(lab.AsUser(t))
	u.Write("dotfiles/settings.json", `{"theme": "dark"}`)
	u.Sh("mkdir -p ~/.pi/agent && ln -s $PWD/dotfiles/settings.json ~/.pi/agent").OK()
	asPi(u, "cat "+piSettings+"; touch dotfiles/other && ! echo {} >dotfiles/settings.json").OK().Shows("dark")
}

func TestInspectShowsTheBridge(t *testing.T) {
	u := withStandIns(lab.AsUser(t))
	provide(u, "https://a.test", literalKey)
	u.Write("~/.pi/agent/AGENTS.md", "notes")
	u.Run("inspect", "pi").OK().Shows("settings.json", "AGENTS.md", "PI_BRIDGE_LAB_API_KEY", "a.test:443").
		Omits(literalKey, "pinned")
	if u.Exists(homeDir(u)) {
		t.Error("inspect made a home")
	}
	asPi(u, `echo '{"defaultModel": "n", "defaultProvider": "lab", "retry": {"enabled": false}}' >`+piSettings+
		"; echo mine >~/.pi/agent/AGENTS.md").OK()
	background(t, u, "live", "--agent", "pi")
	for _, subject := range []string{"pi", "live"} {
		var report struct{ Agent struct{ Pinned []string } }
		u.Run("inspect", "--json", subject).OK().Omits(literalKey).Decode(&report)
		want := []string{"settings.json: defaultModel", "settings.json: retry.enabled", "AGENTS.md"}
		if !slices.Equal(report.Agent.Pinned, want) {
			t.Errorf("inspect %s: pinned are %q, want %q", subject, report.Agent.Pinned, want)
		}
	}
}

func TestNetAllowCountsImpliedRules(t *testing.T) {
	u := withStandIns(lab.AsUser(t))
	u.Run("sandbox", "--net", "allow", "claude", "true").OK().Says("allow api.anthropic.com:443")
	oneError(t, asPi(u, "true", "--net", "allow").Exits(ownError).Says("list of allowed hosts is empty"))
	provide(u, "http://a.test", literalKey)
	asPi(u, "curl -fs a.test", "--net", "allow").Prints(lab.Hello("a.test"))
}

func TestPisDirectoryCanBeMoved(t *testing.T) {
	lab.Each(t, func(_ *testing.T, u *lab.User) {
		u = withStandIns(u)
		u.Write(piSettings, `{"theme": "dark"}`)
		moved := func(dir string) *lab.User { return u.With("PI_CODING_AGENT_DIR="+dir, "AISB_ENV=PI_CODING_AGENT_DIR") }
		for dir, inside := range map[string]string{
			"~": "~", "~/a": "~/a", "/home/sandbox/b/": "~/b", "/tmp/c": "/tmp/c", "d": "d",
		} {
			asPi(moved(dir), fmt.Sprintf(`cat %s/settings.json && echo '{"mine": 1}' >%[1]s/settings.json && test ! -e ~/.pi`, inside)).OK().Shows("dark", "xhigh")
		}
		moved("/home/sandbox/b").Run("inspect", "pi").OK().Shows("settings.json: mine")
		asPi(moved("/usr/pi"), "echo ran").Exits(ownError).Says("/usr", "read-only")
	})
}

func TestSeedingABundle(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		runc := fetched(t, u, "engines/debian", "hack/engine-deps") + "/sbin/runc"
		provide(u, "http://a.test", literalKey)
		piDir, uid := u.Path("~/.pi/agent"), 1234
		if u.Rootless() {
			uid = 0
		}
		volume := u.Mkdir("~/volume")
		u.Sh(fmt.Sprintf("[ %d = 0 ] || chown %[1]d:%[1]d %s", uid, volume)).OK()
		const script = "touch ~/.pi/agent/settings.json && cat ~/.pi/agent/*.json"
		for _, home := range []specs.Mount{
			{Destination: "/home/me", Type: "bind", Source: volume, Options: []string{"rbind"}},
			{Destination: "/home/me", Type: "tmpfs", Source: "tmpfs", Options: []string{"mode=1777"}},
		} {
			withHome := func(s *specs.Spec) {
				s.Mounts = append(s.Mounts, home)
				s.Process.User = specs.User{UID: uint32(uid), GID: uint32(uid)}
				s.Process.Env = []string{"PATH=/bin", "HOME=/home/me"}
			}
			asks := lab.Annotate("aisb.agent", "pi")
			u.Run("run", "--pi-dir", piDir, u.Bundle(script, withHome)).Fails().Says("No such file")
			u.Run("run", u.Bundle(script, withHome, asks)).OK().Shows("xhigh").Omits("a.test")
			u.Run("run", u.Bundle(script, withHome, asks, lab.Annotate("aisb.pi-dir", piDir))).Fails().Prints("").
				Says("aisb.pi-dir")
			bundle := u.Bundle(script+"; wget -qO- a.test", withHome, asks)
			u.Run("run", "--pi-dir", piDir, bundle).OK().Shows("xhigh", "${PI_BRIDGE_LAB_API_KEY}", lab.Hello("a.test"))
			u.Run("run", "--pi-dir", piDir, "--ceiling", "b.test", bundle).Fails().Says("beyond the host's ceiling")

			u.Sh("rm -rf " + volume + "/.pi").OK()
			foreign := u.Bundle(script, withHome, func(s *specs.Spec) {
				s.Process.Env = append(s.Process.Env, "PI_BRIDGE_LAB_API_KEY=given")
				hook := specs.Hook{Path: lab.Runtime, Args: []string{"aisb-runtime", "hook", "seed", "--agent", "pi", "--pi-dir", piDir}}
				s.Hooks = &specs.Hooks{Prestart: []specs.Hook{hook}} //nolint:staticcheck // runc must be shown to work with it
			})
			u.Sh(runc+" --root ~/runc run --bundle "+foreign+" foreign").OK().Shows("xhigh", "${PI_BRIDGE_LAB_API_KEY}")
			u.Sh("rm -rf " + volume + "/.pi").OK()
		}
		u.Run("run", u.Bundle("true", lab.Annotate("aisb.agent", "pi"))).Fails().Says("read-only", "mount a volume or a tmpfs")
		asPi(withStandIns(u), "cat "+piModels, "--ephemeral-home").OK().Shows("a.test")
		asPi(withStandIns(u), "cat "+piModels, "--insecure-keep-root").OK().Shows("a.test")
	})
}
