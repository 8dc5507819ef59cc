package spec

import (
	"errors"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
)

// RuleList is a value of the allow key by itself.
type RuleList struct {
	// Items are its rules and presets, as a file would list them.
	Items []string
	// Allow has its rules, and those of its presets.
	Allow   []rule.Rule
	Presets []Preset
}

// Rules reads a RuleList, and expands its presets.
func (src Sources) Rules(text string) (l RuleList, err error) {
	var p Policy
	for _, item := range (Key{List: true}).split(text) {
		if err := ruleOrPreset("allow")(&p, value{text: item}); err != nil {
			return l, err
		}
	}
	for _, r := range p.Allow {
		l.Items = append(l.Items, r.String())
	}
	for _, preset := range p.Presets {
		l.Items = append(l.Items, "@"+preset.Name)
	}
	proxy, err := src.configuredProxy()
	if err != nil {
		return l, err
	}
	err = (&expander{Sources: src, found: map[string]Expansion{}}).expand(&p, &Policy{Proxy: proxy})
	if err == nil && len(p.Allow) == 0 {
		err = errors.New("the rule is empty\nhint: name a host, such as example.com")
	}
	l.Allow, l.Presets = p.Allow, p.Presets
	return l, err
}

// configuredProxy returns the upstream-proxy of the host's configuration, through which a preset asks its registry.
func (src Sources) configuredProxy() (Proxy, error) {
	var p Policy
	for _, f := range src.Config {
		for _, s := range f.settings {
			if s.key.Name != "upstream-proxy" {
				continue
			}
			if err := s.apply(&p, Host{}); err != nil {
				return Proxy{}, err
			}
		}
	}
	return p.Proxy, nil
}

// Env returns the variables of the presets, but for those that name a file which a preset would have brought.
func (l RuleList) Env() (env []string) {
	for _, p := range l.Presets {
		for _, entry := range p.Env {
			if _, path, _ := strings.Cut(entry, "="); p.Files[path] == "" {
				env = append(env, entry)
			}
		}
	}
	return env
}
