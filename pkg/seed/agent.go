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

// Agent says where an agent keeps its configuration, and which of that is bridged.
type Agent struct {
	// Dir is relative to the home. If Variable is set, the directory is Below its value.
	Dir, Variable, Below string
	// Documents are merged key by key.
	Documents []Source
	// Instructions are the names that the agent tries in turn. The first that the host has gets a word
	// about the sandbox. If it has none, the one at Usual does.
	Instructions []string
	Usual        int
	// Copied are other files and directories, and Guards those that a run cannot change for later ones.
	Copied, Guards []string
	// Extensions are the Guards whose entries guard only if their code handles one of GuardEvents.
	Extensions []string
	// Overrides are other names at which a run could outweigh a guard. See [Seal].
	Overrides []string
	// Installed are directories of packages, which are shown where they are and not copied.
	Installed []string
	// Login is never copied, under any name.
	Login string
	// GuardEvents are those at which a hook can stop the agent from doing something.
	GuardEvents []string
	// Reference is the format in which its settings name a variable, if they can.
	Reference string

	// expandsArguments says that an MCP server's arguments can name a variable too.
	expandsArguments bool
	// hasImports says that its instructions can pull in other files.
	hasImports bool
	// inherited are the instructions that it reads in each directory above a project.
	inherited []string
	// variablesIn returns the variables that the settings in a directory set.
	variablesIn func(dir string) Object
	// profiles is a pattern for further files of settings, of which a run may choose one.
	profiles string
	// instructionsIn returns the names of the instructions, if the settings in a directory have changed them.
	instructionsIn func(dir string) []string
}

// Source describes a file of settings on the host. Keys are dotted, and * is any key.
type Source struct {
	Name string
	// Dropped may hold another service's key, or cannot work inside.
	Dropped []string
	Guarded
	// Hooks and Servers are the keys of its hooks and its MCP servers, if it has such.
	Hooks, Servers string
	// Comments says that it is JSON with comments.
	Comments bool

	// from has the files that the agent merges into this one, if there are several.
	from []string
	// adapt does to it what only this agent needs.
	adapt func(l *loader, settings Object) error
}

// Host is what a bridge needs to know of both sides.
type Host struct {
	// Home is the caller's, and ContainerHome the container's.
	Home, ContainerHome, Project string
	// Checkout is the top of the project's repository, or of the one of which that is a worktree.
	Checkout string
	// Shows reports whether the container has a file of the host's, under the same name.
	Shows func(path string) bool
	// Mounted are the directories of [Agent.Shown] that it has for the agent's sake alone.
	Mounted []string
	// HasImage says that the container's programs are not the host's, so that none can be looked for.
	HasImage bool
	// ToReach returns the flag that the container lacks to reach a URL or a preset, or "".
	ToReach func(endpoint string) string
	// Passes reports whether the policy gives the container a variable, and Getenv returns the caller's value.
	Passes func(name string) bool
	Getenv func(name string) string
	// Briefing is added to the agent's instructions.
	Briefing string
	// Scans are those of an earlier bridge.
	Scans Scans
}

// loader is a call of [Agent.Load] in progress.
type loader struct {
	*Bridge
	Agent
	Host
	// dir is the agent's directory on the host.
	dir string
	// withheld are the variables of its settings that the container does not get.
	withheld Object
	// omitted has the reason for each file that is left out for its text, by its path.
	omitted map[string]error
	// guarding has the paths of the files that define a guarding hook.
	guarding map[string]bool
	// hookStates are the tables in which Codex notes the hooks that it trusts.
	hookStates []Object
}

func newLoader(b *Bridge, a Agent, h Host, dir string) *loader {
	return &loader{Bridge: b, Agent: a, Host: h, dir: dir, omitted: map[string]error{}, guarding: map[string]bool{}}
}

const declineHint = "run without the host's configuration: --no-bridge"

// Source returns the agent's directory on the host.
func (a Agent) Source(home string) string {
	if moved := os.Getenv(a.Variable); filepath.IsAbs(moved) {
		return filepath.Join(moved, a.Below)
	}
	return filepath.Join(home, a.Dir)
}

// Variables returns those that the host's settings set for the agent.
func (a Agent) Variables(home string) map[string]string {
	variables := map[string]string{}
	if a.variablesIn != nil {
		for name, value := range a.variablesIn(a.Source(home)) {
			variables[name] = fmt.Sprint(value)
		}
	}
	return variables
}

// Trusted returns what the bridge reads, and a container must therefore not write. See [Links].
func (a Agent) Trusted(home string) []string {
	dir := a.Source(home)
	if _, err := os.Stat(dir); err != nil {
		return nil
	}
	a = a.setUpIn(dir)
	imported, _ := a.imports(home, dir)
	names := slices.Concat(a.names(), imported, a.profilesIn(dir))
	for _, source := range a.Documents {
		names = append(names, source.files()...)
	}
	paths := linksIn(dir, names)
	for _, name := range append(names, a.Installed...) { // not all of dir, in which an agent may keep worktrees
		paths = append(paths, filepath.Join(dir, name))
	}
	return paths
}

// setUpIn returns the agent as the settings in dir have made it.
func (a Agent) setUpIn(dir string) Agent {
	if a.instructionsIn != nil {
		if names := a.instructionsIn(dir); len(names) > 0 {
			a.Instructions = names
		}
	}
	return a
}

func (a Agent) profilesIn(dir string) []string {
	if a.profiles == "" {
		return nil
	}
	names, _ := fs.Glob(os.DirFS(dir), a.profiles) // the pattern is ours
	return names
}

// Shown returns the directories in dir that a container needs at the host's own paths, read-only.
func (a Agent) Shown(dir string) (paths []string) {
	names := slices.Clone(a.Installed)
	for _, guard := range a.Guards {
		names = append(names, guard+"/"+dependencies)
		entries, _ := os.ReadDir(filepath.Join(dir, guard)) // most have none
		for _, entry := range entries {
			names = append(names, guard+"/"+entry.Name()+"/"+dependencies)
		}
	}
	for _, name := range names {
		if path := filepath.Join(dir, name); isDir(path) {
			paths = append(paths, path)
		}
	}
	return paths
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func (a Agent) names() []string { return slices.Concat(a.Instructions, a.Copied, a.Guards) }

// Locate is [Locate] for this agent.
func (a Agent) Locate(s *specs.Spec, bundle string) Place {
	moved := getenv(s.Process.Env, a.Variable)
	if moved != "" {
		moved = filepath.Join(moved, a.Below)
	}
	return locate(s, bundle, a.Dir, moved)
}

// Load reads the host's files. It writes nothing.
func (a Agent) Load(h Host) (*Bridge, error) {
	dir := a.Source(h.Home)
	l := newLoader(&Bridge{Seed: Seed{NotPi: true}}, a.setUpIn(dir), h, dir)
	l.addImports()
	l.Seed.Copied = l.names()
	return l.Bridge, l.load()
}

func (l *loader) load() error {
	if err := l.listFiles(); err != nil {
		return err
	}
	l.addBriefing()
	l.nameInherited()
	// All are read before any is added: one may say which hooks of another are trusted.
	paths, settings := make([]string, len(l.Documents)), make([]Object, len(l.Documents))
	for i, source := range l.Documents {
		var err error
		if paths[i], settings[i], err = source.read(l.dir); err != nil {
			return err
		}
		if source.adapt != nil {
			if err := source.adapt(l, settings[i]); err != nil {
				return err
			}
		}
	}
	for i, source := range l.Documents {
		if err := l.addDocument(source, paths[i], settings[i]); err != nil {
			return err
		}
	}
	l.seal()
	return l.hideInstalledKeys()
}

// nameInherited names the instructions above the project, where the container has no files.
func (l *loader) nameInherited() {
	for dir := l.Project; dir != filepath.Dir(dir); {
		dir = filepath.Dir(dir)
		for _, name := range l.inherited {
			if path := filepath.Join(dir, name); exists(path) && !l.Shows(path) {
				l.leaveOut("the instructions above the project, since the sandbox lacks %s\nhint: add --tool %s",
					path, quoteIfNeeded(path))
			}
		}
	}
}

func (l *loader) addBriefing() {
	if len(l.Instructions) == 0 {
		return
	}
	i := slices.IndexFunc(l.Files, func(f File) bool { return slices.Contains(l.Instructions, f.Name) })
	if i < 0 {
		i, l.Files = 0, slices.Insert(l.Files, 0, File{Name: l.Instructions[l.Usual]})
	}
	l.Files[i].Suffix = "\n\n" + l.Briefing
	l.Files[i].Stamp += digest([]byte(l.Briefing))[:8]
}

// read returns the host's settings, and the path of the last file that they came from.
func (s Source) read(dir string) (path string, settings Object, err error) {
	path, settings = filepath.Join(dir, s.Name), Object{}
	for _, name := range s.files() {
		part, err := readSettings(filepath.Join(dir, name), s.Comments)
		if err != nil {
			return "", nil, err
		}
		if len(part) > 0 {
			path, settings = filepath.Join(dir, name), overlay(settings, part)
		}
	}
	return path, settings, nil
}

func (s Source) files() []string {
	if s.from != nil {
		return s.from
	}
	return []string{s.Name}
}

// readSettings reads a document of the host's. A missing one is empty.
func readSettings(path string, comments bool) (Object, error) {
	data, err := readHost(path)
	if ignore(err, fs.ErrNotExist) != nil {
		return nil, fmt.Errorf("%w\nhint: repair it, or "+declineHint, err)
	}
	settings, err := parseFile(path, data, comments)
	return settings, explainSyntax(path, err)
}

func explainSyntax(path string, err error) error {
	if syntax, ok := errors.AsType[*syntaxError](err); ok {
		return fmt.Errorf("%s:%d: %s\nhint: repair it, or "+declineHint, path, syntax.line, syntax.reason)
	}
	return err
}

// addDocument takes out of the settings at path what must not or cannot go inside, and adds the rest to the seed.
func (l *loader) addDocument(source Source, path string, settings Object) error {
	if err := l.adaptHooks(path, settings.child(source.Hooks)); err != nil {
		return err
	}
	l.adaptServers(settings.child(source.Servers))
	var dropped []string
	for _, key := range source.Dropped {
		dropped = append(dropped, dropPath(settings, "", key)...)
	}
	if err := l.dropCommands(path, settings, source); err != nil {
		return err
	}
	if dropped = append(dropped, dropKeys(settings, "")...); len(dropped) > 0 {
		l.leaveOut("from %s: %s", path, strings.Join(dropped, ", "))
	}
	l.Seed.Documents = append(l.Seed.Documents, Document{
		Name: source.Name, Host: settings, Guarded: source.Guarded, Comments: source.Comments,
	})
	return nil
}

func (b *Bridge) leaveOut(format string, args ...any) {
	b.LeftOut = append(b.LeftOut, "not bridged: "+fmt.Sprintf(format, args...))
}

// lostGuard is the error for a guard that the agent would run without.
func lostGuard(what string, why error) error {
	cause, hint, _ := strings.Cut(why.Error(), "\nhint: ")
	return fmt.Errorf("%s guards the agent, and cannot run inside, since %s\nhint: %s; or "+declineHint,
		what, cause, cmp.Or(hint, "remove it"))
}
