package seed

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// opencodeState is where opencode keeps what the user has chosen in its menus, below a home.
const opencodeState = ".local/state"

// opencodeProviders are the built-in providers that most use: where each is, and the variable with its key.
var opencodeProviders = map[string][2]string{
	"anthropic":  {"https://api.anthropic.com", "ANTHROPIC_API_KEY"},
	"openai":     {"https://api.openai.com", "OPENAI_API_KEY"},
	"google":     {"https://generativelanguage.googleapis.com", "GOOGLE_GENERATIVE_AI_API_KEY"},
	"openrouter": {"https://openrouter.ai", "OPENROUTER_API_KEY"},
}

// exportedKeyOf returns the variable in which the caller has a built-in provider's key, or "".
func exportedKeyOf(provider string) string {
	names := []string{opencodeProviders[provider][1]}
	if provider == "google" {
		names = append(names, "GEMINI_API_KEY")
	}
	if i := slices.IndexFunc(names, func(name string) bool { return os.Getenv(name) != "" }); i >= 0 {
		return names[i]
	}
	return ""
}

// opencodeProviderInUse returns that of the settings' model, or of the last one chosen, or else one whose key is exported.
func (l *loader) opencodeProviderInUse(settings Object) string {
	recent := l.addOpencodeChoices()
	if named, _, _ := strings.Cut(settings.text("model"), "/"); named+recent != "" || os.Getenv("OPENCODE_API_KEY") != "" {
		return cmp.Or(named, recent)
	}
	exported := slices.DeleteFunc(keys(opencodeProviders), func(id string) bool { return exportedKeyOf(id) == "" })
	if len(exported) == 0 {
		return ""
	}
	return exported[max(slices.IndexFunc(exported, func(id string) bool { return l.Passes(exportedKeyOf(id)) }), 0)]
}

// addOpencodeChoices bridges the model and the theme that were last chosen, and returns that model's provider.
func (l *loader) addOpencodeChoices() (provider string) {
	read := func(name string) Object {
		dir := cmp.Or(os.Getenv("XDG_STATE_HOME"), filepath.Join(l.Home, opencodeState))
		state, _ := readSettings(filepath.Join(dir, "opencode", name), false) // then opencode ignores it too
		return state
	}
	add := func(name string, host Object) {
		l.Seed.Documents = append(l.Seed.Documents,
			Document{Name: "~/" + opencodeState + "/opencode/" + name, Host: host, Optional: true})
	}
	if recent := read("model.json").list("recent"); len(recent) > 0 {
		last := asObject(recent[0])
		provider = last.text("providerID")
		add("model.json", Object{"recent": []any{map[string]any{"providerID": provider, "modelID": last.text("modelID")}}})
	}
	if theme := read("kv.json").text("theme"); theme != "" {
		add("kv.json", Object{"theme": theme})
	}
	return provider
}
