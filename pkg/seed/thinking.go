package seed

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Levels returns pi's thinking levels, lowest first.
func Levels() []string { return []string{"off", "minimal", "low", "medium", "high", "xhigh", "max"} }

// CutLevel splits a model pattern such as "sonnet:high".
func CutLevel(pattern string) (model, level string) {
	if i := strings.LastIndex(pattern, ":"); i >= 0 && slices.Contains(Levels(), pattern[i+1:]) {
		return pattern[:i], pattern[i+1:]
	}
	return pattern, ""
}

func (s *Seed) overridden(what, file string) string {
	return fmt.Sprintf("%s in %s would override thinking %s; it is left out", what, file, s.Thinking)
}

// forceLevel sets the level, and removes the settings that pi would prefer to it.
func (s *Seed) forceLevel(settings Object) (notes []string) {
	if s.Thinking == "" {
		return nil
	}
	settings["defaultThinkingLevel"] = s.Thinking
	levels := settings.child("modelThinkingLevels")
	count := len(levels)
	maps.DeleteFunc(levels, func(_ string, level any) bool { return level != s.Thinking })
	if len(levels) < count {
		notes = append(notes, s.overridden("modelThinkingLevels", settingsFile))
	}
	patterns, cut := settings.list("enabledModels"), false
	for i, item := range patterns {
		pattern, _ := item.(string)
		// pi takes off one suffix, so the next would count on the next run.
		for model, level := CutLevel(pattern); level != "" && level != s.Thinking; model, level = CutLevel(model) {
			patterns[i], cut = model, true
		}
	}
	if cut {
		notes = append(notes, s.overridden("the level of an enabledModels entry", settingsFile))
	}
	return notes
}

// forceEffort removes the request fields that would replace the level on the wire.
func (s *Seed) forceEffort(models Object) (notes []string) {
	if s.Thinking == "" {
		return nil
	}
	providers := models.child("providers")
	for _, id := range keys(providers) {
		for _, entry := range entries(providers.child(id)) {
			for _, params := range s.requestFields(entry) {
				dropped := append(drop(params, "reasoning_effort"), drop(params.child("reasoning"), "effort")...)
				for _, key := range dropped {
					what := "samplingParams." + key + " of provider " + quoteUntrusted(id)
					notes = append(notes, s.overridden(what, modelsFile))
				}
			}
		}
	}
	return slices.Compact(notes)
}

// requestFields returns what an entry of models.json adds to each request.
func (s *Seed) requestFields(entry Object) [2]Object {
	return [2]Object{entry.child("samplingParams"), entry.child("samplingParamsByThinkingLevel").child(s.Thinking)}
}

// checkDefaultModel warns about the model that pi will start with, given the merged documents.
func (s *Seed) checkDefaultModel(settings, models Object) (notes []string) {
	id, name := settings.text("defaultProvider"), settings.text("defaultModel")
	provider := models.child("providers").child(id)
	if s.isDefinedByRun(id, provider) {
		notes = append(notes, fmt.Sprintf("pi's default provider %s was defined by a run, not by the host",
			quoteUntrusted(id)))
	}
	all := maps.Collect(entries(provider))
	defined := all["model "+name]
	if defined == nil || len(settings.list("enabledModels")) > 0 {
		notes = append(notes, s.checkOtherModels(settings, models.child("providers"))...)
	}
	if first := provider.list("models"); name == "" && len(first) > 0 {
		defined = asObject(first[0])
		name = defined.text("id")
	}
	if lack := s.missingForLevel(provider, defined, all["override "+name]); lack != "" {
		notes = append(notes, fmt.Sprintf("model %s/%s cannot send thinking %s\n"+
			"hint: give it %s in the host's %s, or choose another level with --thinking",
			quoteUntrusted(id), quoteUntrusted(name), s.Thinking, lack, modelsFile))
	}
	return notes
}

func (s *Seed) isDefinedByRun(id string, provider Object) bool {
	return hasEndpoint(provider) && s.Models.child("providers")[id] == nil
}

// checkOtherModels is for when pi may pass over the default model: it warns if a run
// has made a worse one eligible.
func (s *Seed) checkOtherModels(settings, providers Object) []string {
	const hint = "\nhint: aisb-runtime inspect pi shows what runs have pinned"
	chosen := slices.ContainsFunc([]string{"defaultProvider", "defaultModel", "enabledModels"}, func(key string) bool {
		return !same(settings[key], s.Settings[key])
	})
	for _, id := range keys(providers) {
		provider := providers.child(id)
		if s.isDefinedByRun(id, provider) {
			return []string{
				fmt.Sprintf("pi may start with provider %s, which was defined by a run, not by the host"+hint,
					quoteUntrusted(id)),
			}
		}
		hosts := maps.Collect(entries(s.Models.child("providers").child(id)))
		all := maps.Collect(entries(provider))
		for _, key := range slices.Sorted(maps.Keys(all)) {
			name, isModel := strings.CutPrefix(key, "model ")
			if isModel && (chosen || hosts[key] == nil) &&
				s.missingForLevel(provider, all[key], all["override "+name]) != "" {
				return []string{
					fmt.Sprintf("after a run's changes pi may start with model %s/%s, which cannot send thinking %s"+
						hint, quoteUntrusted(id), quoteUntrusted(name), s.Thinking),
				}
			}
		}
	}
	return nil
}

// missingForLevel returns what a model would need to send the level. Of a built-in one,
// only what overrides it is known.
func (s *Seed) missingForLevel(provider, defined, override Object) string {
	if s.Thinking == "" || s.Thinking == "off" {
		return ""
	}
	// Only this much is inherited: a copy of all for each model could take hours.
	inherited := Object{"compat": map[string]any{
		"supportsReasoningEffort": provider.child("compat")["supportsReasoningEffort"] != false,
	}}
	model, complete := overlay(overlay(inherited, defined), override), defined != nil
	var needs []string
	if reasoning := model["reasoning"]; reasoning == false || complete && reasoning != true {
		needs = append(needs, `"reasoning": true`)
	}
	sent, mapped := model.child("thinkingLevelMap")[s.Thinking]
	text, _ := sent.(string)
	rank, sentRank := slices.Index(Levels(), s.Thinking), slices.Index(Levels(), text)
	optIn := rank > slices.Index(Levels(), "high")
	if mapped && (text == "" || 0 <= sentRank && sentRank < rank) || !mapped && complete && optIn {
		needs = append(needs, fmt.Sprintf(`"thinkingLevelMap": {%q: %[1]q}`, s.Thinking))
	}
	if model.child("compat")["supportsReasoningEffort"] == false {
		needs = append(needs, `"compat": {"supportsReasoningEffort": true}`)
	}
	return strings.Join(needs, " and ")
}
