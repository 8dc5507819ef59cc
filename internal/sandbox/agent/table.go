package agent

import (
	"net/netip"

	"github.com/aisb-runtime/aisb-runtime/pkg/seed"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// row is all that is known of an agent.
type row struct {
	// hosts are those of its API, which comes first, and of its login.
	hosts []string
	// keys are the variables that may hold its key, and baseURL the one that sends it elsewhere.
	keys    []string
	baseURL string
	// args come before the user's own.
	args []string
	// synthetic is where its lookups lead, if it refuses the usual range.
	synthetic netip.Prefix
	// config is what is bridged.
	config *seed.Agent
}

// table has every agent. pi's hosts and keys come from the user's configuration.
var table = map[string]row{
	"pi": {},
	"claude": {
		hosts:   spec.Service("anthropic"),
		keys:    []string{"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"},
		baseURL: "ANTHROPIC_BASE_URL",
		config:  new(seed.Claude()),
	},
	"codex": {
		hosts: spec.Service("openai"),
		keys:  []string{"CODEX_API_KEY"},
		// Its own sandbox needs user namespaces, and fails every command without them.
		args:   []string{"-c", "sandbox_mode=danger-full-access"},
		config: new(seed.Codex()),
	},
	"gemini": {
		hosts: []string{
			"generativelanguage.googleapis.com:443", "cloudcode-pa.googleapis.com:443", "oauth2.googleapis.com:443",
		},
		keys: []string{"GEMINI_API_KEY", "GOOGLE_API_KEY"}, baseURL: "GOOGLE_GEMINI_BASE_URL",
		synthetic: netip.MustParsePrefix("100.80.0.0/16"),
		config:    &seed.Agent{Dir: ".gemini", Instructions: "GEMINI.md", Login: "oauth_creds.json"},
	},
}

// Trusted returns the host's files that later runs bridge, other than pi's.
func Trusted(home string) (paths []string) {
	for _, agent := range table {
		if agent.config != nil {
			paths = append(paths, agent.config.Trusted(home)...)
		}
	}
	return paths
}
