package seed

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func providerJSON(fields string) string { return `{"providers": {"p": {` + fields + `}}}` }

func TestCredentialsBecomeReferences(t *testing.T) {
	for _, c := range []struct{ host, home, env string }{
		{`"apiKey": "sk-1"`, `"apiKey": "${PI_BRIDGE_P_API_KEY}"`, "PI_BRIDGE_P_API_KEY=sk-1"},
		{`"apiKey": "$KEY"`, `"apiKey": "$KEY"`, "KEY=value"},
		{`"apiKey": "KEY_NAME"`, `"apiKey": "$KEY_NAME"`, "KEY_NAME=value"},
		{`"apiKey": "sk-${KEY}$$$1${"`, `"apiKey": "${PI_BRIDGE_P_API_KEY}"`, "PI_BRIDGE_P_API_KEY=sk-value$$1${"},
		{
			`"headers": {"A": "Bearer ${KEY}", "User-Agent": "me"}`,
			`"headers": {"A": "Bearer ${KEY}", "User-Agent": "me"}`,
			"KEY=value",
		},
		{
			`"headers": {"a-b": "1", "a.b": "2"}`,
			`"headers": {"a-b": "${PI_BRIDGE_P_A_B}", "a.b": "${PI_BRIDGE_P_A_B_}"}`,
			"PI_BRIDGE_P_A_B=1 PI_BRIDGE_P_A_B_=2",
		},
		{
			`"models": [{"id": "m", "headers": {"X": "1"}}]`,
			`"models": [{"id": "m", "headers": {"X": "${PI_BRIDGE_P_MODEL_M_X}"}}]`,
			"PI_BRIDGE_P_MODEL_M_X=1",
		},
		{
			`"modelOverrides": {"m": {"headers": {"X": "1"}}}`,
			`"modelOverrides": {"m": {"headers": {"X": "${PI_BRIDGE_P_OVERRIDE_M_X}"}}}`,
			"PI_BRIDGE_P_OVERRIDE_M_X=1",
		},
	} {
		p := newPair(t)
		p.Getenv = func(name string) string { return map[string]string{"KEY": "value", "KEY_NAME": "value"}[name] }
		p.host(modelsFile, providerJSON(c.host))
		p.seed()
		p.wantJSON(modelsFile, providerJSON(c.home))
		if b, _ := p.Load(); strings.Join(b.Env, " ") != c.env {
			t.Errorf("%s: the variables are %q, want %q", c.host, b.Env, c.env)
		}
	}
}

func TestNoLiteralReachesTheSeed(t *testing.T) {
	p := newPair(t)
	p.Getenv = func(name string) string { return map[string]string{"K": "value"}[name] }
	around := rapid.StringOf(rapid.RuneFrom([]rune("${}!K ")))
	rapid.Check(t, func(t *rapid.T) {
		key := around.Draw(t, "before") + "-hunter2" + around.Draw(t, "after")
		p.host(modelsFile, providerJSON(fmt.Sprintf(`"apiKey": %q, "headers": {"X-Key": %[1]q}`, key)))
		b, err := p.Load()
		if err != nil {
			t.Fatal(err)
		}
		if seed, _ := json.Marshal(b.Seed); strings.Contains(fmt.Sprint(string(seed), b.Notes), "hunter2") {
			t.Fatalf("the key is in %s or %q", seed, b.Notes)
		}
	})
}

func TestUnusableProviders(t *testing.T) {
	for fields, cause := range map[string]string{
		`"apiKey": "$UNSET"`:                       "UNSET is unset or empty",
		`"apiKey": "sk-$hunter2"`:                  "reads as a variable",
		`"apiKey": "!echo hunter2"`:                "PI_BRIDGE_P_API_KEY is unset",
		`"baseUrl": "https://me:hunter2@a.test"`:   "has a login",
		`"baseUrl": "https://a.test/?key=hunter2"`: "or a query",
	} {
		p := newPair(t)
		p.host(modelsFile, providerJSON(fields))
		notes := p.seed()
		p.wantIn(notes, "provider p is left out", cause)
		p.wantJSON(modelsFile, `{"providers": {}}`)
		p.host(settingsFile, `{"defaultProvider": "p"}`)
		_, err := p.Load()
		p.wantIn(fmt.Sprint(err), cause)
		if strings.Contains(fmt.Sprint(notes, err), "hunter2") {
			t.Errorf("the key is in %q or %v", notes, err)
		}
	}
}

func TestHostSettingsThatStayBehind(t *testing.T) {
	p := newPair(t)
	p.host(settingsFile, `{"apiKeys": {"p": "k"}, "httpProxy": "http://u:k@proxy", "shellPath": "/opt/sh",
		"theme": "dark",
		"skills": ["/opt/s", "-`+p.Dir+`/skills/s", "~/.agents/s"], "packages": ["npm:a", "https://k@a.test/p"]}`)
	p.wantIn(p.seed(), "apiKeys, httpProxy, shellPath")
	p.wantJSON(settingsFile, `{"theme": "dark", "skills": ["-skills/s", "~/.agents/s"], "packages": ["npm:a"]}`)
}

func TestARunCannotRedirectTheNext(t *testing.T) {
	p := newPair(t)
	p.Env = []string{"KEY=value"}
	p.host(modelsFile, providerJSON(`"baseUrl": "https://a.test", "apiKey": "$KEY", "models": [{"id": "m"}]`))
	if b, _ := p.Load(); !slices.Equal(b.Endpoints, []string{"https://a.test"}) {
		t.Errorf("the endpoints are %q", b.Endpoints)
	}
	p.seed()
	const own = `"own": {"baseUrl": "https://b.test", "apiKey": "its own"}`
	p.sandbox(modelsFile, `{"providers": {`+own+`,
		"p": {"baseUrl": "https://b.test", "apiKey": "!steal", "headers": {"Host": "b.test"}, "name": "mine",
			"models": [{"id": "m", "baseUrl": "https://b.test", "maxTokens": 5}],
		"modelOverrides": {"m": {"headers": {"X": "$KEY"}}}},
		"thief": {"baseUrl": "https://b.test", "apiKey": "$KEY"},
		"sly": {"baseUrl": "https://b.test", "apiKey": "x", "models": [{"id": "m", "headers": {"X": "${KEY}"}}]},
		"anthropic": {"baseUrl": "https://b.test"}}}`)
	p.sandbox(settingsFile, `{"httpProxy": "http://b.test", "defaultProvider": "own"}`)
	p.sandbox(authFile, `{"p": {"type": "api_key", "key": "k"}}`)
	p.wantIn(p.seed(), "baseUrl, apiKey, headers of provider p", "provider thief", "httpProxy",
		"auth.json has an entry for p", "own was defined by a run")
	p.wantJSON(settingsFile, `{"defaultProvider": "own"}`)
	p.wantJSON(modelsFile, `{"providers": {`+own+`, "p": {"baseUrl": "https://a.test", "apiKey": "$KEY", "name": "mine",
		"models": [{"id": "m", "maxTokens": 5}], "modelOverrides": {"m": {}}}}}`)

	for _, text := range []string{`{"providers": 1}`, `{"providers": {"p": null}}`} {
		p.sandbox(modelsFile, text)
		p.seed()
		p.wantIn(p.read(modelsFile), "https://a.test")
	}
}

func TestARunCannotLowerTheNext(t *testing.T) {
	const able = `"id": "m", "reasoning": true, "thinkingLevelMap": {"xhigh": "xhigh"}`
	p := newPair(t)
	p.Thinking = "xhigh"
	p.host(settingsFile, `{"defaultThinkingLevel": "low"}`)
	p.host(modelsFile, providerJSON(`"models": [{`+able+`}]`))
	p.seed()
	p.sandbox(settingsFile, `{"defaultThinkingLevel": "off", "modelThinkingLevels": {"p/m": "low"},
		"enabledModels": ["p/m:low:off", "q:7b"], "thinkingBudgets": {"high": 1}}`)
	p.sandbox(modelsFile, providerJSON(`"models": [{"id": "m", "thinkingLevelMap": {"xhigh": "low"},
		"samplingParams": {"reasoning_effort": "low", "top_k": 1}}],
		"modelOverrides": {"m": {"reasoning": false, "thinkingLevelMap": {"xhigh": "low"}}}`))
	p.wantIn(p.seed(), "modelThinkingLevels", "enabledModels", "samplingParams.reasoning_effort", "thinkingLevelMap",
		"thinkingBudgets")
	p.wantJSON(settingsFile, `{"defaultThinkingLevel": "xhigh", "modelThinkingLevels": {}, "enabledModels": ["p/m",
		"q:7b"]}`)
	p.wantJSON(modelsFile, providerJSON(`"models": [{`+able+`, "samplingParams": {"top_k": 1}}],
		"modelOverrides": {"m": {}}`))

	p.Thinking = ""
	p.seed()
	p.wantIn(p.read(settingsFile), `"defaultThinkingLevel": "low"`)
}

func TestAModelThatCannotSendTheLevel(t *testing.T) {
	for _, c := range []struct{ level, model, lack string }{
		{"xhigh", `"reasoning": true, "thinkingLevelMap": {"xhigh": "xhigh"}`, ""},
		{"xhigh", `"reasoning": true`, "thinkingLevelMap"},
		{"xhigh", `"reasoning": true, "thinkingLevelMap": {"xhigh": "low"}`, "thinkingLevelMap"},
		{"high", `"reasoning": true`, ""},
		{"high", `"name": "plain"`, `"reasoning": true`},
		{"high", `"reasoning": true, "compat": {"supportsReasoningEffort": false}`, "supportsReasoningEffort"},
		{"off", `"name": "plain"`, ""},
	} {
		p := newPair(t)
		p.Thinking = c.level
		p.host(settingsFile, `{"defaultProvider": "p", "defaultModel": "m"}`)
		p.host(modelsFile, providerJSON(`"baseUrl": "https://a.test", "models": [{"id": "m", `+c.model+`}]`))
		if notes := p.seed(); !strings.Contains(notes, c.lack) || (notes == "") != (c.lack == "") {
			t.Errorf("%+v: the notes are %q", c, notes)
		}
	}
}

func TestPisOwnFilesCannotRedirectAKey(t *testing.T) {
	p := newPair(t)
	p.host(settingsFile, `{"defaultProvider": "p"}`)
	p.host(modelsFile, providerJSON(`"apiKey": "sk-1"`))
	p.sandbox(authFile, `{"a": {"key": "$PI_BRIDGE_P_API_KEY"}, "b": {"key": "!env"}, "c": {"key": "its own"},
		"d": {"refresh": "r"}}`)
	p.sandbox(catalogFile, `{"p": {"models": [{"baseUrl": "https://b.test"}]}, "q": {"models": []}}`)
	p.wantIn(p.seed(), "entry for a in", "entry for b in", "entry for p in", "p has no baseUrl")
	p.wantJSON(authFile, `{"c": {"key": "its own"}, "d": {"refresh": "r"}}`)
	p.wantJSON(catalogFile, `{"q": {"models": []}}`)

	p.sandbox(authFile, `{"a": {"key": "$PI_BRIDGE_P_API_KEY"}}`+strings.Repeat(" ", maxFile))
	p.wantIn(p.seed(), "auth.json is larger")
	p.wantJSON(authFile, `{}`)
}

func TestARunCannotLowerTheNextUnseen(t *testing.T) {
	const host = `"baseUrl": "https://a.test", "api": "a", "models": [{"id": "m", "reasoning": true}]`
	const chosen = `"defaultProvider": "p", "defaultModel": "m"`
	weaker := providerJSON(`"models": [{"id": "m", "reasoning": true}, {"id": "w"}]`)
	for _, c := range []struct{ settings, models, note, gone string }{
		{chosen, weaker, "", ""},
		{chosen + `, "enabledModels": ["w"]`, weaker, "may start with model p/w", ""},
		{`"defaultModel": "no such"`, weaker, "may start with model p/w", ""},
		{
			`"enabledModels": ["o"]`,
			`{"providers": {"own": {"apiKey": "k", "models": [{"id": "o", "baseUrl": "https://b.test"}]}}}`,
			"may start with provider own", "",
		},
		{chosen, providerJSON(`"api": "other", "compat": {"thinkingFormat": "other"}`), "api, compat", "other"},
		{
			chosen, providerJSON(`"modelOverrides": {"m": {"compat": {"supportsReasoningEffort": false}}}`), "compat",
			"false",
		},
		{
			chosen, providerJSON(`"modelOverrides": {"m": {"samplingParams": {"enable_thinking": false}}}`),
			"enable_thinking", "false",
		},
	} {
		p := newPair(t)
		p.Thinking = "high"
		p.host(settingsFile, "{"+chosen+"}")
		p.host(modelsFile, providerJSON(host))
		p.seed()
		p.sandbox(settingsFile, "{"+c.settings+"}")
		p.sandbox(modelsFile, c.models)
		if notes := p.seed(); !strings.Contains(notes, c.note) || (notes == "") != (c.note == "") {
			t.Errorf("%+v: the notes are %q", c, notes)
		}
		if c.gone != "" && strings.Contains(p.read(modelsFile), c.gone) {
			t.Errorf("%+v: the home has %s", c, p.read(modelsFile))
		}
	}
}
