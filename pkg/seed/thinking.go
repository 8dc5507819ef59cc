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
	if maps.DeleteFunc(levels, func(_ string, level any) bool { return level != s.Thinking }); len(levels) < count {
		notes = append(notes, s.overridden("modelThinkingLevels", settingsFile))
	}
	patterns := settings.list("enabledModels")
	for i, item := range patterns {
		pattern, _ := item.(string)
		// pi takes off one suffix, so the next would count on the next run.
		for model, level := CutLevel(pattern); level != "" && level != s.Thinking; model, level = CutLevel(model) {
			patterns[i] = model
			notes = append(notes, s.overridden("the level of an enabledModels entry", settingsFile))
		}
	}
	return slices.Compact(notes)
}

// forceEffort removes the request fields that would replace the level on the wire.
func (s *Seed) forceEffort(models Object) (notes []string) {
	if s.Thinking == "" {
		return nil
	}
	providers := models.child("providers")
	for _, id := range keys(providers) {
		for _, entry := range entries(providers.child(id)) {
			byLevel := entry.child("samplingParamsByThinkingLevel").child(s.Thinking)
			for _, params := range []Object{entry.child("samplingParams"), byLevel} {
				for _, key := range append(drop(params, "reasoning_effort"), drop(params.child("reasoning"), "effort")...) {
					notes = append(notes, s.overridden("samplingParams."+key+" of provider "+id, modelsFile))
				}
			}
		}
	}
	return slices.Compact(notes)
}

// review warns about the default model of the merged documents.
func (s *Seed) review(settings, models Object) (notes []string) {
	id, name := settings.text("defaultProvider"), settings.text("defaultModel")
	provider := models.child("providers").child(id)
	if provider["baseUrl"] != nil && s.Models.child("providers")[id] == nil {
		notes = append(notes, fmt.Sprintf("pi's default provider %s was defined by a run, not by the host", id))
	}
	if s.Thinking == "" || s.Thinking == "off" {
		return notes
	}
	all := maps.Collect(entries(provider))
	if first := provider.list("models"); name == "" && len(first) > 0 {
		name = asObject(first[0]).text("id")
	}
	defined := all["model "+name]
	model := Object{"compat": clone(provider["compat"])}
	overlay(overlay(model, defined), all["override "+name])
	if lack := s.lacks(model, defined != nil); lack != "" {
		notes = append(notes, fmt.Sprintf("model %s/%s cannot send thinking %s\nhint: give it %s in the host's %s, or choose another level with --thinking",
			id, name, s.Thinking, lack, modelsFile))
	}
	return notes
}

// lacks returns what a model would need to send the level. Of a built-in one,
// only what overrides it is known.
func (s *Seed) lacks(model Object, complete bool) string {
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
