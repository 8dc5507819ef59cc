package spec

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
)

const presetKey = "preset"

// Preset is an @name in a list of rules, with what it came to.
type Preset struct {
	Name string `json:"name"`
	// Key is the list that names it: allow, deny or ceiling.
	Key string `json:"key"`
	Expansion
}

// Expansion is what a preset stands for.
type Expansion struct {
	// From says where the rules came from.
	From  string      `json:"from"`
	Rules []rule.Rule `json:"rules"`
	// Env and Files lead the tool in a sandbox to the registry that the host's
	// tool uses. They hold no credential.
	Env      []string          `json:"-"`
	Files    map[string]string `json:"-"`
	Caches   []Cache           `json:"-"`
	Warnings []string          `json:"-"`
}

// Cache is a directory of the sandbox's home that also goes by the path of the
// host's own cache, with which it shares nothing.
type Cache struct {
	// Dir is relative to the home, and Variable is set to HostPath.
	Dir, HostPath, Variable string
}

// Finder asks the host's tool for its registries. p is the policy so far.
type Finder func(p Policy) (Expansion, error)

// services are the presets that need nothing of the host. Names are exact: a
// wildcard on a code host would admit its ssh server on port 443.
var services = map[string][]string{
	"internet":  {rule.Internet().String()},
	"anthropic": {"api.anthropic.com:443", "platform.claude.com:443", "claude.ai:443"},
	"openai":    {"api.openai.com:443", "auth.openai.com:443", "chatgpt.com:443"},
	"github":    append([]string{"github.com:443", "api.github.com:443", "uploads.github.com:443"}, githubDownloads...),
	"github-read": append([]string{
		"GET|HEAD github.com:443/**", "GET|HEAD api.github.com:443/**",
		"POST github.com:443/*/*/git-upload-pack", // how git fetches
		// How Git LFS asks where objects are. It could also ask where to upload, but not reach that host.
		"POST github.com:443/*/*/info/lfs/objects/batch",
	}, githubDownloads...),
}

var githubDownloads = []string{
	"GET|HEAD codeload.github.com:443/**", "GET|HEAD raw.githubusercontent.com:443/**",
	"GET|HEAD objects.githubusercontent.com:443/**", "GET|HEAD release-assets.githubusercontent.com:443/**",
	"GET|HEAD github-cloud.githubusercontent.com:443/**", // Git LFS
}

// rules returns the list of a key: allow, deny or ceiling.
func (p *Policy) rules(key string) *[]rule.Rule {
	switch key {
	case "allow":
		return &p.Allow
	case "deny":
		return &p.Deny
	}
	return &p.Ceiling
}

// ruleOrPreset stores a rule. A preset is only noted: it may cost a run of the
// host's tool, and a stronger source may yet drop it.
func ruleOrPreset(key string) func(*Policy, value) error {
	return func(p *Policy, v value) error {
		name, isPreset := strings.CutPrefix(v.text, "@")
		if !isPreset {
			return many(func(p *Policy) *[]rule.Rule { return p.rules(key) }, rule.Parse)(p, v)
		}
		name = canonical(name)
		if !slices.ContainsFunc(p.Presets, func(o Preset) bool { return o.Name == name && o.Key == key }) {
			p.Presets = append(p.Presets, Preset{Name: name, Key: key})
		}
		return checkPresetName(name)
	}
}

// AllowedPresets returns the presets that the allow list names.
func (p Policy) AllowedPresets() []Preset {
	return slices.DeleteFunc(slices.Clone(p.Presets), func(o Preset) bool { return o.Key != "allow" })
}

func (p *Policy) dropPresets(key string) {
	p.Presets = slices.DeleteFunc(p.Presets, func(o Preset) bool { return o.Key == key })
}

func checkPresetName(name string) error {
	if name == "" || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-") != "" {
		return errors.New("a preset's name has only letters, digits and -\n" +
			"hint: write it as @npm, and separate rules with commas")
	}
	return nil
}

// parsePresets reads the [preset] table of a file.
func (f *File) parsePresets(node any) error {
	t, ok := node.(table)
	if !ok {
		return fmt.Errorf("%s: preset is not a table\n"+
			"hint: to use one, write allow = [\"@npm\"]; to define one, NAME = [RULE] under [preset]", f.Path)
	}
	f.presets = map[string][]rule.Rule{}
	for _, name := range slices.Sorted(maps.Keys(t)) {
		rules, err := parsePreset(canonical(name), t[name])
		if err != nil {
			return fmt.Errorf("%s: preset.%s: %w", f.Path, name, err)
		}
		f.presets[canonical(name)] = rules
	}
	return nil
}

func parsePreset(name string, node any) ([]rule.Rule, error) {
	items, err := Key{List: true}.items(node)
	if err != nil {
		return nil, err
	}
	rules, err := parseRules(items)
	if err != nil {
		return nil, err
	}
	return rules, checkPresetName(name)
}

func parseRules(items []string) (rules []rule.Rule, err error) {
	rules = make([]rule.Rule, len(items))
	for i, item := range items {
		if rules[i], err = rule.Parse(item); err != nil {
			return nil, err
		}
	}
	return rules, nil
}

// expander expands each preset once, so that an allow and its ceiling agree.
type expander struct {
	Sources
	door     Door
	found    map[string]Expansion
	warnings []string
}

// expand adds to p the rules of the presets that it names. host is the trusted policy.
func (x *expander) expand(p, host *Policy) error {
	for i, preset := range p.Presets {
		e, known := x.found[preset.Name]
		if !known {
			var err error
			if e, err = x.find(preset.Name, *host); err != nil {
				return err
			}
			x.found[preset.Name], x.warnings = e, append(x.warnings, e.Warnings...)
		}
		if preset.Key == "deny" && slices.Contains(e.Rules, rule.Internet()) {
			return errors.New("@internet cannot be denied\nhint: nothing is allowed unless a rule allows it")
		}
		p.Presets[i].Expansion = e
		*p.rules(preset.Key) = append(*p.rules(preset.Key), e.Rules...)
	}
	return nil
}

func (x *expander) find(name string, host Policy) (e Expansion, err error) {
	if e, err = x.lookUp(name, host); err == nil && len(e.Rules) == 0 {
		err = fmt.Errorf("%s gives it no rule", e.From)
	}
	if err != nil && !errors.Is(err, errNoPreset) {
		err = fmt.Errorf("@%s expands to nothing: %w\n"+
			"hint: list its rules as preset.%[1]s in /etc/aisb/config.toml or ~/.config/aisb/config.toml", name, err)
	}
	return e, err
}

var errNoPreset = errors.New("there is no preset")

func (x *expander) lookUp(name string, host Policy) (Expansion, error) {
	names := slices.AppendSeq(slices.Collect(maps.Keys(services)), maps.Keys(x.Registries))
	for _, f := range slices.Backward(x.Config) {
		if rules, ok := f.presets[name]; ok {
			return Expansion{From: f.Path, Rules: rules}, nil
		}
		names = slices.AppendSeq(names, maps.Keys(f.presets))
	}
	if items, ok := services[name]; ok {
		rules, err := parseRules(items)
		return Expansion{From: "built in", Rules: rules}, err
	}
	if find, ok := x.Registries[name]; ok {
		if err := host.resolveProxy(x.door, x.Environ); err != nil { // the finder may need it
			return Expansion{}, err
		}
		return find(host)
	}
	slices.Sort(names)
	return Expansion{}, fmt.Errorf("%w @%s\n"+
		"hint: the choices are @%s\nhint: or define preset.%[2]s in the host's configuration",
		errNoPreset, name, strings.Join(slices.Compact(names), ", @"))
}
