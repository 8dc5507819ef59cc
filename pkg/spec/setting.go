package spec

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
)

// setting is one key as one source gave it.
type setting struct {
	key   Key
	items []string
	// origin is how the user spelled it, for errors.
	origin string
	// dir is what a relative path is relative to.
	dir string
}

// value is one item of a setting.
type value struct {
	text, dir, home string
	// remaining counts this item and those after it, so that a list grows once.
	remaining int
}

func (v value) abs(path string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		return filepath.Join(v.home, path[1:])
	}
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(v.dir, path)
}

// split cuts a list at commas and newlines, and trims what is left.
func (k Key) split(text string) []string {
	if !k.List {
		return []string{strings.TrimSpace(text)}
	}
	var items []string
	for item := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || r == '\n' }) {
		item = strings.TrimSpace(item)
		if item != "" {
			items = append(items, item)
		}
	}
	return items
}

func (s setting) apply(p *Policy, h Host) error {
	if s.key.Name == "ceiling" && p.Ceiling == nil {
		p.Ceiling = []rule.Rule{} // stated, even if empty
	}
	for i, item := range s.items {
		if err := s.key.set(p, value{item, s.dir, h.Home, len(s.items) - i}); err != nil {
			return s.wrap(err)
		}
	}
	return nil
}

func (s setting) wrap(err error) error { return fmt.Errorf("%s: %w", s.origin, err) }

// Flag is one policy flag of the command line, without its dashes.
type Flag struct {
	Name, Value string
	// Implied says that the value is the name of the command, and counts only if that is an agent's.
	Implied bool
}

func fromFlags(flags []Flag, dir string) ([]setting, error) {
	var settings []setting
	for _, f := range flags {
		k, err := LookupKey(f.Name, func(k Key) string { return "--" + k.Name })
		s := setting{k, k.split(f.Value), "--" + f.Name, dir}
		if k.Name == "deny" && len(s.items) == 0 { // an unset variable must not drop a rule
			err = errors.New("the rule is empty\nhint: give one, or leave the flag out")
		}
		if err != nil {
			return nil, s.wrap(err)
		}
		settings = append(settings, s)
	}
	return settings, nil
}

// fromEnviron reads the AISB_ variables. Wrappers put variables of their own
// under that prefix, so one that resembles no key only earns a warning.
func fromEnviron(environ []string, dir string) (settings []setting, warnings []string, err error) {
	for _, entry := range environ {
		variable, text, _ := strings.Cut(entry, "=")
		name, ours := strings.CutPrefix(variable, variablePrefix)
		if !ours || text == "" || variable == ExtraArgs {
			continue
		}
		k, err := LookupKey(name, Key.Variable)
		s := setting{k, k.split(text), variable, dir}
		switch {
		case errors.Is(err, errUnrelated):
			warnings = append(warnings, variable+" is not a policy key, and sets nothing")
		case err != nil:
			return nil, nil, s.wrap(err)
		default:
			settings = append(settings, s)
		}
	}
	return settings, warnings, nil
}

func fromAnnotations(annotations map[string]string) ([]setting, error) {
	var settings []setting
	for _, annotation := range slices.Sorted(maps.Keys(annotations)) {
		name, ours := keyOf(annotation)
		if !ours {
			continue
		}
		k, err := LookupKey(name, Key.Annotation)
		s := setting{key: k, items: k.split(annotations[annotation]), origin: fmt.Sprintf("annotation %q", annotation)}
		if err != nil {
			return nil, s.wrap(err)
		}
		if k.admit == nil {
			return nil, s.wrap(fmt.Errorf("an annotation may not set %s\nhint: %s", k.Name, hostOnlyHint))
		}
		settings = append(settings, s)
	}
	return settings, nil
}
