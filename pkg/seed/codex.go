package seed

import (
	"bytes"
	"errors"
	"path/filepath"
)

// Codex describes Codex.
func Codex() Agent {
	return Agent{
		Dir: ".codex", Variable: "CODEX_HOME", Settings: "config.toml", Login: "auth.json",
		Instructions: "AGENTS.md",
		Copied:       []string{"AGENTS.override.md", "prompts", "skills"},
		Guards:       []string{"rules"},
		Dropped: []string{
			"mcp_servers.*", "shell_environment_policy.set", "otel", "notify", "hooks", "plugins.*",
			"cli_auth_credentials_store", "log_dir", "sqlite_home", "model_instructions_file", "model_catalog_json",
			"model_providers.*.experimental_bearer_token", "model_providers.*.http_headers",
			"model_providers.*.query_params", "model_providers.*.auth",
		},
		Forced: []string{"approval_policy"},
		adapt:  adaptCodex,
	}
}

func adaptCodex(b *Bridge, h Host, settings Object) error {
	hooks, _ := readHost(filepath.Join(h.dir, "hooks.json")) // most have none
	if bytes.Contains(hooks, []byte(`"PreToolUse"`)) || settings.child("hooks")["PreToolUse"] != nil {
		return errors.New("a PreToolUse hook guards the agent, and Codex's hooks are not bridged\nhint: " + declineHint)
	}
	if len(hooks) > 0 {
		b.note("not bridged: %s/hooks.json", h.dir)
	}
	mode := settings.text("sandbox_mode")
	if chosen := settings.child("profiles").child(settings.text("profile")).text("sandbox_mode"); chosen != "" {
		mode = chosen
	}
	if mode == "read-only" && !h.KeepsProject {
		return errors.New("sandbox_mode is read-only, and Codex's own sandbox cannot enforce that inside this one\n" +
			"hint: keep its writes from the project with --review; or " + declineHint)
	}
	return nil
}
