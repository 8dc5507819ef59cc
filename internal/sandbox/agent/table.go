package agent

import (
	"net/netip"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/pkg/seed"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// row is all that is known of an agent.
type row struct {
	// hosts are allowed. The first is its API.
	hosts []string
	// loginHosts serve a login that is made inside. With a key or a stored login they are not allowed:
	// the gate could not tell whose account is used there.
	loginHosts []string
	// keys are the variables that may hold its key, and baseURL the one that sends it elsewhere.
	keys    []string
	baseURL string
	// baseURLIsBridged says that it is no variable, but a setting.
	baseURLIsBridged bool
	// args come before the user's own.
	args []string
	// withKey are further ones for a run with a key. They turn off what would wait for a host of the login.
	withKey []string
	// keyEntry is where its file of logins has the first of the keys, if on a terminal it takes that from there alone.
	keyEntry string
	// synthetic is where its lookups lead, if it refuses the usual range.
	synthetic netip.Prefix
	// config is what is bridged, if it has a Dir.
	config seed.Agent
	login  loginRow
}

// table has the built-in agents. pi's hosts and keys come from the user's configuration.
var table = map[string]row{
	"pi": {
		config: seed.PiAgent(),
		login: loginRow{args: []string{"auth", "login"}, ports: []uint16{53692, 1455}, services: []service{
			{issuer: anthropic, name: "pi-anthropic", key: "anthropic"},
			{issuer: openAI, name: "pi-openai", key: "openai"},
			{issuer: chatGPT, name: "pi-openai-codex", key: "openai-codex"},
		}},
	},
	"claude": {
		hosts: []string{"api.anthropic.com:443"}, loginHosts: []string{"platform.claude.com:443", "claude.ai:443"},
		keys:    []string{"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"},
		baseURL: "ANTHROPIC_BASE_URL",
		config:  seed.Claude(),
		login: loginRow{
			args: []string{"auth", "login"}, services: []service{{issuer: anthropic, name: "claude", key: "claudeAiOauth"}},
			accountFile: seed.ClaudeState, account: "oauthAccount", onboarded: "hasCompletedOnboarding",
		},
	},
	"codex": {
		hosts: []string{"api.openai.com:443"}, loginHosts: []string{"auth.openai.com:443", "chatgpt.com:443"},
		keys: []string{"CODEX_API_KEY"}, baseURL: seed.CodexBaseURL, baseURLIsBridged: true,
		// Its own sandbox needs user namespaces, and fails every command without them.
		args:    []string{"-c", "sandbox_mode=" + unconfined},
		withKey: []string{"-c", "features.api_key_model_discovery=false"}, keyEntry: "OPENAI_API_KEY",
		config: seed.Codex(""),
		login: loginRow{
			args: []string{"login"}, ports: []uint16{1455},
			without:  []string{"-c", "features.apps=false", "-c", "features.plugins=false"},
			services: []service{{issuer: chatGPT, name: "codex", key: "tokens", whole: true}},
		},
	},
	"gemini": {
		hosts:      []string{"generativelanguage.googleapis.com:443"},
		loginHosts: []string{"cloudcode-pa.googleapis.com:443", "oauth2.googleapis.com:443"},
		keys:       []string{"GEMINI_API_KEY", "GOOGLE_API_KEY"}, baseURL: "GOOGLE_GEMINI_BASE_URL",
		synthetic: netip.MustParsePrefix("100.80.0.0/16"),
		config:    seed.Gemini(),
	},
	"opencode": {
		hosts:  []string{"opencode.ai:443", "models.opencode.ai:443"},
		keys:   []string{"OPENCODE_API_KEY"},
		config: seed.Opencode(),
	},
}

// rowOf returns what is known of an agent that is built in, or that the host's configuration defines.
func rowOf(p spec.Policy, name string) row {
	own, defined := p.Agents[name]
	if !defined {
		return table[name]
	}
	config := seed.Agent{Dir: own.Dir, Copied: own.Copy, Guards: own.Guards, Reference: "${%s}"}
	if own.Instructions != "" {
		config.Instructions = []string{own.Instructions}
	}
	if own.Settings != "" {
		config.Documents = []seed.Source{{
			Name: own.Settings, Comments: true, Servers: own.Servers,
			Dropped: append([]string{"env.*"}, own.Drop...), Guarded: seed.Guarded{Forced: own.Force},
		}}
	}
	return row{hosts: own.Hosts, keys: own.Keys, baseURL: own.BaseURL, args: own.Args, config: config}
}

// Trusted returns the host's files that later runs bridge.
func Trusted(p spec.Policy, home string) (paths []string) {
	for _, name := range p.AgentNames() {
		// All of pi's directory is protected, wherever it is.
		if config := rowOf(p, name).config; config.Dir != "" && name != "pi" {
			paths = append(paths, config.Trusted(home)...)
		}
	}
	return paths
}

// Dirs returns the host's directories that hold what [Trusted] returns.
func Dirs(p spec.Policy, home string) (dirs []string) {
	for _, name := range p.AgentNames() {
		if config := rowOf(p, name).config; config.Dir != "" && files.Exists(config.Source(home)) {
			dirs = append(dirs, config.Source(home))
		}
	}
	return dirs
}
