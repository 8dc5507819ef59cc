package spec

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
)

const (
	// MaxFileSize is the most that [ParseFile] reads.
	MaxFileSize = MiB
	maxKeys     = 5000
	// fileVersion is the format that a file without a version key has.
	fileVersion = 1

	selectableKey = "selectable"
)

// File is a parsed policy or configuration file.
type File struct {
	// Path is the file's absolute path.
	Path     string
	settings []setting
	profiles map[string]profile
	presets  map[string][]rule.Rule
	projects []project
	agents   map[string]Agent
	// namespaces holds the settings for the pods of each Kubernetes namespace.
	namespaces map[string][]setting
}

type profile struct {
	settings   []setting
	selectable bool
	// namespaces are patterns for those whose pods may have it. It is nil if the key is absent.
	namespaces []string
}

// table is a TOML table, whose keys are not known until they are looked up.
type table = map[string]any

// ParseFile parses the TOML in data. Relative paths in it are relative to the
// directory of path.
func ParseFile(path string, data []byte) (*File, error) {
	top, err := decodeTOML(path, data)
	if err != nil {
		return nil, err
	}
	if version, ok := top["version"]; ok && fmt.Sprint(version) != fmt.Sprint(fileVersion) {
		return nil, fmt.Errorf("%s: version %v is not one that this release reads\n"+
			"hint: write version = %d, or upgrade aisb-runtime", path, version, fileVersion)
	}
	delete(top, "version")

	f := &File{Path: path, profiles: map[string]profile{}}
	if profiles, ok := top["profile"].(table); ok {
		delete(top, "profile")
		for _, name := range slices.Sorted(maps.Keys(profiles)) {
			if f.profiles[name], err = f.parseProfile(name, profiles[name]); err != nil {
				return nil, err
			}
		}
	}
	if agents, ok := top[agentKey].(table); ok {
		delete(top, agentKey)
		if err := f.parseAgents(agents); err != nil {
			return nil, err
		}
	}
	if node, ok := top[namespaceKey]; ok {
		delete(top, namespaceKey)
		if err := f.parseNamespaces(node); err != nil {
			return nil, err
		}
	}
	if node, ok := top[presetKey]; ok {
		delete(top, presetKey)
		if err := f.parsePresets(node); err != nil {
			return nil, err
		}
	}
	if projects, ok := top[ProjectKey].(table); ok {
		delete(top, ProjectKey)
		if err := f.parseProjects(projects); err != nil {
			return nil, err
		}
	}
	f.settings, err = f.parseTable(top, "")
	return f, err
}

// checkNoHostTables refuses in a --policy file, which may lie in the workspace, what only the configuration may have.
func (f *File) checkNoHostTables() error {
	var what, hint string
	switch {
	case f.namespaces != nil:
		what, hint = "have [namespace] tables", "move them to /etc/aisb/config.toml"
	case f.presets != nil:
		what, hint = "define a preset", "move [preset] to the host's configuration"
	case f.projects != nil:
		what, hint = "have settings for a project", "move the [project] tables to ~/.config/aisb/config.toml"
	case f.agents != nil:
		what, hint = "define an agent", "move [agent.NAME] to the host's configuration"
	default:
		return nil
	}
	return fmt.Errorf("%s: a policy file may not %s\nhint: %s", f.Path, what, hint)
}

func decodeTOML(path string, data []byte) (table, error) {
	if Size(len(data)) > MaxFileSize {
		return nil, fmt.Errorf("%s is larger than %s, the limit for a policy file", path, MaxFileSize)
	}
	if !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0 {
		return nil, fmt.Errorf("%s is not UTF-8 text\nhint: save it as UTF-8", path)
	}
	if err := checkKeys(data); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	var top table
	err := toml.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &top)
	if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, column := syntax.Position()
		path = fmt.Sprintf("%s:%d:%d", path, line, column)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w\n"+
			"hint: a line looks like allow = [\"example.com\"] or memory = \"2g\"", path, err)
	}
	return top, nil
}

// checkKeys bounds the keys and tables, roughly, before the decoder meets them:
// it takes the square of their number. A list may be as long as the file.
func checkKeys(data []byte) error {
	keys := 0
	for line := range bytes.Lines(data) {
		line = bytes.TrimSpace(line)
		name, _, assigns := bytes.Cut(line, []byte("="))
		if !bytes.HasPrefix(line, []byte("#")) && (assigns || bytes.HasPrefix(line, []byte("["))) {
			keys += max(1, bytes.Count(line, []byte("="))) + bytes.Count(name, []byte("."))
		}
	}
	if keys > maxKeys {
		return fmt.Errorf("it has more than the limit of %d keys and tables", maxKeys)
	}
	return nil
}

func (f *File) parseProfile(name string, node any) (p profile, err error) {
	t, ok := node.(table)
	if !ok {
		return p, fmt.Errorf("%s: profile.%s is not a table\n"+
			"hint: put a profile's keys under [profile.NAME]", f.Path, name)
	}
	if node, set := t[selectableKey]; set {
		if p.selectable, ok = node.(bool); !ok {
			return p, fmt.Errorf("%s: profile.%s.selectable is neither true nor false", f.Path, name)
		}
		delete(t, selectableKey)
	}
	if node, set := t[namespacesKey]; set {
		if p.namespaces, err = parseNamespaceList(node); err != nil {
			return p, fmt.Errorf("%s: profile.%s.namespaces: %w", f.Path, name, err)
		}
		delete(t, namespacesKey)
	}
	p.settings, err = f.parseTable(t, "profile."+name+".")
	return p, err
}

func (f *File) parseTable(t table, prefix string) ([]setting, error) {
	var settings []setting
	for _, name := range slices.Sorted(maps.Keys(t)) {
		k, err := LookupKey(name, func(k Key) string { return k.Name })
		s := setting{key: k, origin: f.Path + ": " + prefix + name, dir: filepath.Dir(f.Path)}
		if err == nil {
			s.items, err = k.items(t[name])
		}
		if err == nil && slices.ContainsFunc(settings, func(o setting) bool { return o.key.Name == k.Name }) {
			err = fmt.Errorf("%s is given twice, in different spellings", k.Name)
		}
		if err != nil {
			return nil, s.wrap(err)
		}
		// A bad value is an error even in a profile that is not in use.
		if err := s.apply(&Policy{}, Host{}); err != nil {
			return nil, err
		}
		settings = append(settings, s)
	}
	return settings, nil
}

// items turns a TOML value into the text that a flag would have carried.
func (k Key) items(node any) ([]string, error) {
	switch node := node.(type) {
	case string, bool, int64, float64:
		return k.split(fmt.Sprint(node)), nil
	case []any:
		if !k.List {
			return nil, errors.New("takes one value, not a list")
		}
		var items []string
		for _, element := range node {
			// An array is the one way to write a path that holds a comma.
			if text, ok := element.(string); ok && strings.ContainsAny(text[:min(1, len(text))], "/~") {
				items = append(items, text)
				continue
			}
			more, err := k.items(element)
			if err != nil {
				return nil, err
			}
			items = append(items, more...)
		}
		return items, nil
	}
	return nil, errors.New("takes text, a number or true or false, not a table or a date")
}
