package seed

import (
	"cmp"
	"errors"
	"path/filepath"
	"strings"
)

const (
	// CodexBaseURL is the setting that names another API. [Agent.Variables] has it.
	CodexBaseURL = "openai_base_url"
	codexConfig  = "config.toml"
	// codexProfile ends the name of a profile's file, which Codex lays over its configuration.
	codexProfile = "." + codexConfig
)

// Codex describes Codex, when it is started with a profile or else with "".
func Codex(profile string) Agent {
	config := Source{
		Name: codexConfig, Hooks: "hooks", Servers: "mcp_servers",
		Dropped: []string{
			"shell_environment_policy.set", "otel", "notify", "cli_auth_credentials_store", "log_dir", "sqlite_home",
			"model_providers.*.auth", "model_providers.*.http_headers", "model_providers.*.query_params",
		},
		Guarded: Guarded{
			Forced: []string{"approval_policy", "hooks.*"},
			Fixed:  []string{"features.hooks", "features.codex_hooks"},
			Sealed: []string{"hooks", "plugins", "marketplaces", "profile", "profiles", "approvals_reviewer"},
		},
		adapt: func(l *loader, settings Object) error { return adaptCodex(l, settings, profile) },
	}
	documents := []Source{config}
	if files := codexFiles(profile); len(files) > 1 {
		config.Name = files[1]
		documents = append(documents, config)
	}
	documents = append(documents, Source{
		Name: "hooks.json", Hooks: "hooks", Guarded: Guarded{Forced: []string{"hooks.*"}, Sealed: []string{"hooks"}},
	})
	return Agent{
		Dir: ".codex", Variable: "CODEX_HOME", Login: "auth.json",
		Instructions: []string{"AGENTS.override.md", "AGENTS.md"}, Usual: 1,
		Copied:      []string{"prompts", "skills", "agents"},
		Guards:      []string{"rules", hooksDir},
		Overrides:   []string{".env"},
		GuardEvents: []string{"PreToolUse", "PermissionRequest", "UserPromptSubmit"},
		Documents:   documents, profiles: "*" + codexProfile,
		variablesIn: func(dir string) Object {
			settings, _ := codexSettings(dir, profile) // the bridge reports a broken one
			return Object{CodexBaseURL: settings.text(CodexBaseURL)}
		},
	}
}

func codexFiles(profile string) []string {
	if profile == "" || strings.Contains(profile, "/") { // which Codex refuses
		return []string{codexConfig}
	}
	return []string{codexConfig, profile + codexProfile}
}

// codexSettings returns the settings in dir as they are under a profile. Older versions have those in a table.
func codexSettings(dir, profile string) (Object, error) {
	_, settings, err := Source{from: codexFiles(profile)}.read(dir)
	if err != nil {
		return nil, err
	}
	return overlay(settings, settings.child("profiles").child(cmp.Or(profile, settings.text("profile")))), nil
}

func adaptCodex(l *loader, settings Object, profile string) error {
	dropPath(settings, "", "profiles.*.sandbox_mode") // it would bring back Codex's own sandbox
	l.hookStates = append(l.hookStates, settings.child("hooks").child("state"))
	for _, key := range []string{"model_instructions_file", "model_catalog_json"} {
		if path := settings.text(key); path != "" {
			l.adaptFileSetting(settings, key, path)
		}
	}
	for _, id := range keys(settings.child("plugins")) {
		name, marketplace, _ := strings.Cut(id, "@")
		if settings.child("plugins").child(id)["enabled"] == false {
			continue
		}
		err := l.leaveOutExtension("the plugin "+id, filepath.Join(l.dir, "plugins/cache", marketplace, name),
			errors.New("the plugins of Codex are not bridged\nhint: disable it"))
		if err != nil {
			return err
		}
	}
	drop(settings, "plugins", "marketplaces")
	for _, name := range l.profilesIn(l.dir) {
		if other := strings.TrimSuffix(name, codexProfile); profile == "" {
			l.leaveOut("the profile %s, until a run chooses it\n"+
				"hint: aisb-runtime sandbox codex -p %[1]s", quoteIfNeeded(other))
		}
	}
	for _, name := range []string{codexConfig, "managed_config.toml", "requirements.toml"} {
		if path := "/etc/codex/" + name; exists(path) && !l.Shows(path) {
			l.leaveOut("your administrator's settings, since %v", errLacks("/etc/codex"))
		}
	}
	if err := l.dropCodexAllowRules(); err != nil {
		return err
	}
	whole, err := codexSettings(l.dir, profile)
	// A profile may only turn a server on or off, so each file gets all that is said of it.
	for _, name := range keys(settings.child("mcp_servers")) {
		reset(settings.child("mcp_servers"), whole.child("mcp_servers"), name)
	}
	l.adaptCodexProvider(settings, whole.text("model_provider"))
	return err
}

// adaptFileSetting leaves out a setting that names a file which the container lacks.
func (l *loader) adaptFileSetting(settings Object, key, path string) {
	if path = l.expandHome(path); !filepath.IsAbs(path) {
		path = filepath.Join(l.dir, path)
	}
	settings[key] = path
	if !l.Shows(path) {
		delete(settings, key)
		l.leaveOut("%s, since %v", key, errLacks(path))
	}
}

// adaptCodexProvider says what the chosen provider lacks, without which no model answers.
func (l *loader) adaptCodexProvider(settings Object, id string) {
	provider := settings.child("model_providers").child(id)
	if provider == nil {
		return
	}
	n := &needs{loader: l, name: "CODEX " + id}
	problem := n.reach(provider.text("base_url"))
	if variable := variableFor(n.name + " token"); provider["experimental_bearer_token"] != nil && problem == nil {
		problem = n.refer(provider, "experimental_bearer_token", variable, true)
		delete(provider, "experimental_bearer_token")
		provider["env_key"] = variable
	}
	n.needVariable(provider.text("env_key"), true)
	n.admitProvider(id, cmp.Or(problem, n.adaptHeaders(provider)))
	if len(provider.child("http_headers")) == 0 {
		delete(provider, "http_headers")
	}
}
