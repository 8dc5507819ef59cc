package seed

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// routeKeys of models.json are a credential, or decide where one is sent.
var routeKeys = []string{"baseUrl", "apiKey", "headers", "authHeader", "oauth"}

func (s *Seed) forceSettings(settings, _ Object) (notes []string) {
	for _, key := range drop(settings, routeSettings...) {
		notes = append(notes, fmt.Sprintf("a run set %s in %s; it was removed", key, settingsFile))
	}
	if s.Thinking != "" && reset(settings, s.Settings, "thinkingBudgets") {
		notes = append(notes, "a run changed thinkingBudgets in "+settingsFile+"; it is the host's again")
	}
	return slices.Concat(notes, s.Guarded.force(settingsFile, settings, s.Settings), s.forceLevel(settings))
}

func (s *Seed) forceModels(models, base Object) (notes []string) {
	hosts := s.Models.child("providers")
	if hosts != nil && models.child("providers") == nil {
		reset(models, s.Models, "providers")
	}
	providers := models.child("providers")
	for _, id := range keys(providers) {
		switch host := hosts.child(id); {
		case host != nil && providers.child(id) == nil:
			reset(providers, hosts, id)
		case host != nil:
			if undone := s.forceProvider(providers.child(id), host); len(undone) > 0 {
				notes = append(notes, fmt.Sprintf("a run changed %s of provider %s in %s; the host's is used",
					strings.Join(undone, ", "), id, modelsFile))
			}
		case base.child("providers")[id] != nil: // the rest of it is gone, and pi rejects a part
			delete(providers, id)
		case usesHostKey(providers.child(id)):
			delete(providers, id)
			notes = append(notes, fmt.Sprintf(
				"a run added provider %s to %s, and it could be sent a key of the host's; it was removed\n"+
					"hint: define it in the host's %[2]s", quoteUntrusted(id), modelsFile))
		}
	}
	return append(notes, s.forceEffort(models)...)
}

// forceProvider gives each entry of a provider the routes of the host's, and
// returns the keys that differed.
func (s *Seed) forceProvider(provider, host Object) (undone []string) {
	originals := maps.Collect(entries(host))
	undo := func(prefix string, o, original Object, forced ...string) {
		for _, key := range forced {
			if reset(o, original, key) && len(undone) < maxLines &&
				!slices.Contains(undone, prefix+quoteUntrusted(key)) {
				undone = append(undone, prefix+quoteUntrusted(key))
			}
		}
	}
	for name, entry := range entries(provider) {
		original := originals[name]
		undo("", entry, original, routeKeys...)
		if s.Thinking == "" {
			continue
		}
		for _, key := range []string{"reasoning", "thinkingLevelMap"} {
			// An override would beat what the host says of its own model.
			if original[key] != nil || originals[strings.Replace(name, "override ", "model ", 1)][key] != nil {
				undo("", entry, original, key)
			}
		}
		// These decide in which field, if any, the level is sent.
		if original != nil || strings.HasPrefix(name, "override ") {
			undo("", entry, original, "api", "compat")
		}
		hosts := s.requestFields(original)
		for i, fields := range s.requestFields(entry) {
			undo("samplingParams.", fields, hosts[i], slices.DeleteFunc(keys(fields), isNotAboutThinking)...)
		}
	}
	return undone
}

// isNotAboutThinking goes by the name, as each server has a field of its own:
// enable_thinking, reasoning, chat_template_kwargs and so on.
func isNotAboutThinking(field string) bool {
	mentions := func(word string) bool { return strings.Contains(field, word) }
	return !mentions("think") && !mentions("reason") && !mentions("template")
}

// reset makes o[key] what it is in from, and reports whether that is a change.
func reset(o, from Object, key string) bool {
	value, ok := from[key]
	changed := !same(value, o[key])
	o[key] = clone(value)
	if !ok {
		delete(o, key)
	}
	return changed
}

// usesHostKey reports whether a provider that a run made up has a route, and a
// key that is not its own: a variable, a command's output, or a built-in one's.
func usesHostKey(provider Object) bool {
	for _, entry := range entries(provider) {
		routed := slices.ContainsFunc(routeKeys, func(key string) bool { return entry[key] != nil })
		if routed && provider.text("apiKey") == "" || !isLiteral(entry.text("apiKey")) {
			return true
		}
		for header := range entry.child("headers") {
			if !isLiteral(entry.child("headers").text(header)) {
				return true
			}
		}
	}
	return false
}
