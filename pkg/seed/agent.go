package seed

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// Agent says where an agent other than pi keeps its configuration, and which of that is bridged.
type Agent struct {
	// Dir is relative to the home, unless Variable moves it.
	Dir, Variable string
	// Settings is the document that is merged key by key, if any.
	Settings string
	// Instructions is copied, with a word about the sandbox. Copied are other files and
	// directories, and Guards those that a run cannot change for later ones.
	Instructions   string
	Copied, Guards []string
	// Login is never copied, under any name.
	Login string
	// Dropped are settings that may hold another service's key, or that cannot work inside. Forced
	// ones get the host's value, or at least its items, on every run. Both are dotted, and * is any key.
	Dropped, Forced []string
	// adapt rewrites what names the host, and refuses a guard that would be lost.
	adapt func(b *Bridge, h Host, settings Object) error
}

// Host is what a bridge needs to know of both sides.
type Host struct {
	// Home is the caller's, and ContainerHome the container's.
	Home, ContainerHome string
	// Shows reports whether the container has a file of the host's, under the same name.
	Shows func(path string) bool
	// KeepsProject says that no write of the container's reaches the project.
	KeepsProject bool
	// Briefing is added to the agent's instructions.
	Briefing string

	dir string
}

// Document is a file of settings, with the host's values.
type Document struct {
	Name   string   `json:"name"`
	Host   Object   `json:"host"`
	Forced []string `json:"forced,omitempty"`
}

const declineHint = "run without the host's configuration: --no-bridge"

// Source returns the agent's directory on the host.
func (a Agent) Source(home string) string {
	if moved := os.Getenv(a.Variable); filepath.IsAbs(moved) {
		return filepath.Clean(moved)
	}
	return filepath.Join(home, a.Dir)
}

// Trusted returns what the bridge reads, and a container must therefore not write. See [Links].
func (a Agent) Trusted(home string) []string {
	dir := a.Source(home)
	if _, err := os.Stat(dir); err != nil {
		return nil
	}
	names := append(a.names(), cmp.Or(a.Settings, a.Instructions))
	paths := linksIn(dir, names)
	for _, name := range names { // not all of dir, in which an agent may keep worktrees
		paths = append(paths, filepath.Join(dir, name))
	}
	return paths
}

func (a Agent) names() []string { return slices.Concat([]string{a.Instructions}, a.Copied, a.Guards) }

// Locate is [Locate] for this agent.
func (a Agent) Locate(s *specs.Spec, bundle string) Place {
	return locate(s, bundle, a.Dir, getenv(s.Process.Env, a.Variable))
}

// Load reads the host's files. It writes nothing.
func (a Agent) Load(h Host) (*Seed, error) {
	h.dir = a.Source(h.Home)
	b := &Bridge{Seed: Seed{Copied: a.names()}}
	if err := b.listFiles(h.dir, a.Login); err != nil {
		return nil, err
	}
	if len(b.Files) == 0 || b.Files[0].Name != a.Instructions {
		b.Files = slices.Insert(b.Files, 0, File{Name: a.Instructions})
	}
	b.Files[0].Suffix = "\n\n" + h.Briefing
	b.Files[0].Stamp += digest([]byte(h.Briefing))[:8]
	for i, f := range b.Files {
		b.Files[i].Forced = slices.Contains(a.Guards, firstSegment(f.Name))
	}
	if err := a.loadSettings(b, h); err != nil {
		return nil, err
	}
	b.LeftOut = b.Notes
	return &b.Seed, nil
}

func (a Agent) loadSettings(b *Bridge, h Host) error {
	if a.Settings == "" {
		return nil
	}
	source := filepath.Join(h.dir, a.Settings)
	data, err := readHost(source)
	if ignore(err, fs.ErrNotExist) != nil {
		return fmt.Errorf("%w\nhint: repair it, or "+declineHint, err)
	}
	settings, err := parseFile(source, data, false)
	if syntax, ok := errors.AsType[*syntaxError](err); ok {
		return fmt.Errorf("%s:%d: %s\nhint: repair it, or "+declineHint, source, syntax.line, syntax.reason)
	}
	if err := a.adapt(b, h, settings); err != nil {
		return fmt.Errorf("%s: %w", source, err)
	}
	var dropped []string
	for _, key := range a.Dropped {
		dropped = append(dropped, dropPath(settings, "", key)...)
	}
	if len(dropped) > 0 {
		b.note("not bridged from %s: %s", source, strings.Join(dropped, ", "))
	}
	b.Documents = []Document{{Name: a.Settings, Host: settings, Forced: a.Forced}}
	return nil
}

// dropPath deletes what a dotted pattern matches, and returns the keys.
func dropPath(o Object, prefix, pattern string) (dropped []string) {
	first, rest, nested := strings.Cut(pattern, ".")
	for _, key := range keys(o) {
		switch {
		case first != "*" && first != key:
		case nested:
			dropped = append(dropped, dropPath(o.child(key), prefix+key+".", rest)...)
		default:
			delete(o, key)
			dropped = append(dropped, prefix+key)
		}
	}
	return dropped
}

// force gives the merged document the host's guards again.
func (d Document) force(merged, _ Object) (notes []string) {
	for _, key := range d.Forced {
		before := clone(map[string]any(merged))
		forcePath(merged, d.Host, key)
		if !same(before, map[string]any(merged)) {
			notes = append(notes, fmt.Sprintf("a run had changed %s in %s, which is the host's again", key, d.Name))
		}
	}
	return notes
}

func forcePath(merged, host Object, pattern string) {
	first, rest, nested := strings.Cut(pattern, ".")
	names := []string{first}
	if first == "*" {
		names = keys(host)
	}
	for _, key := range names {
		switch wanted, isList := host[key].([]any); {
		case nested && merged.child(key) != nil:
			forcePath(merged.child(key), host.child(key), rest)
		case isList:
			items := merged.list(key)
			for _, item := range wanted {
				if !slices.ContainsFunc(items, func(other any) bool { return same(item, other) }) {
					items = append(items, clone(item))
				}
			}
			merged[key] = append([]any{}, items...)
		case host[key] != nil:
			merged[key] = clone(host[key])
		case !nested:
			delete(merged, key)
		}
	}
}
