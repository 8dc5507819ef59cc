package seed

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/pkg/internal/lazyregexp"
)

// opencodeRules is the first of the files that opencode merges. Inside, it has only permissions and tools.
const opencodeRules = "config.json"

var opencodeFiles = []string{opencodeRules, "opencode.json", "opencode.jsonc"}

// Opencode describes opencode.
func Opencode() Agent {
	guarded := Guarded{
		Forced: []string{"plugin"}, Fixed: []string{"permission", "tools"},
		Sealed: []string{"plugin", "agent.*.permission", "agent.*.tools", "mode"},
	}
	return Agent{
		Dir: ".config/opencode", Variable: "XDG_CONFIG_HOME", Below: "opencode", Reference: "{env:%s}",
		Instructions: []string{"AGENTS.md"},
		Copied: []string{
			"agent", "agents", "command", "commands", "skill", "skills", "prompts", "themes", "tool", "tools", "tui.json",
		},
		Guards:     []string{"plugin", "plugins"},
		Extensions: []string{"plugin", "plugins"},
		// An agent's own permissions beat the general ones, and a tool replaces the built-in one of its name.
		Overrides:   []string{"agent", "agents", "mode", "modes", "tool", "tools"},
		GuardEvents: []string{"tool.execute.before", "permission.ask"},
		Documents: []Source{
			{
				Name: "opencode.json", from: opencodeFiles, Comments: true, Servers: "mcp", Guarded: guarded,
				adapt: adaptOpencode,
			},
			{Name: "opencode.jsonc", from: []string{}, Comments: true, Guarded: guarded}, // it would beat the others
		},
		expandsArguments: true,
	}
}

func adaptOpencode(l *loader, settings Object) error {
	if err := l.addOpencodeRules(settings); err != nil {
		return err
	}
	if err := l.adaptOpencodePlugins(settings); err != nil {
		return err
	}
	l.adaptOpencodeInstructions(settings)
	l.addClaudeInstructions()
	chosen, notes := l.opencodeProviderInUse(settings), len(l.Notes)
	if !slices.Contains(keys(settings.child("provider")), chosen) {
		l.adaptOpencodeProvider(chosen, nil, true)
	}
	for _, id := range keys(settings.child("provider")) {
		l.adaptOpencodeProvider(id, settings.child("provider").child(id), id == chosen)
	}
	// It would fall back to its makers' free models, and so send the prompts to another company.
	if len(l.Notes) > notes && chosen != "opencode" && !slices.Contains(settings.list("disabled_providers"), "opencode") {
		settings["disabled_providers"] = append(settings.list("disabled_providers"), "opencode")
	}
	for _, key := range keys(settings) {
		if key != "mcp" { // a server is left out whole
			l.dropFileReferences(settings, key)
		}
	}
	return nil
}

// adaptOpencodeInstructions handles those that are not in its own AGENTS.md.
func (l *loader) adaptOpencodeInstructions(settings Object) {
	if entries := settings.list("instructions"); entries != nil {
		settings["instructions"] = slices.DeleteFunc(entries, func(item any) bool { return hasPassword(fmt.Sprint(item)) })
		if len(settings.list("instructions")) < len(entries) {
			l.leaveOut("an entry of instructions, since %v", errHasPassword)
		}
	}
	for i, item := range settings.list("instructions") {
		path, _ := item.(string)
		if inside, err := l.adaptPath(path); err != nil {
			l.leaveOut("an entry of instructions, since %v", err)
		} else if path != "" {
			settings.list("instructions")[i] = inside
		}
	}
}

// addClaudeInstructions is for a host without an AGENTS.md, where opencode reads Claude Code's
// instructions. One with only the briefing would hide them.
func (l *loader) addClaudeInstructions() {
	dir := filepath.Join(l.Home, Claude().Dir)
	i := slices.IndexFunc(l.Files, func(f File) bool { return f.Name == l.Instructions[0] && f.Source == "" })
	source := filepath.Join(dir, "CLAUDE.md")
	switch info, err := os.Stat(source); {
	case i < 0 || err != nil:
	case checkFile(info) != nil || Claude().Source(l.Home) != dir: // then sandboxes are not kept from changing it
		l.leaveOut("%s\nhint: copy it to %s/AGENTS.md", source, l.dir)
	default:
		if err := l.checkText(File{Name: "CLAUDE.md", Source: source, Stamp: stampOf(info)}); err != nil {
			l.leaveOut("%s, since it %v", source, err)
			break
		}
		l.Files[i].Source, l.Files[i].Stamp = source, stampOf(info)+l.Files[i].Stamp
	}
	if skills := filepath.Join(dir, "skills"); isDir(skills) {
		l.leaveOut("%s\nhint: opencode also finds those in ~/.agents/skills", skills)
	}
}

// permissions holds rules as they were written. The last that matches decides, so their keys must not be sorted.
type permissions struct {
	Rules json.RawMessage `json:"permission,omitempty"`
	Tools json.RawMessage `json:"tools,omitempty"`
}

func (p permissions) isEmpty() bool { return p.Rules == nil && p.Tools == nil }

// opencodePermissions are the general ones, and those of each agent that has its own.
type opencodePermissions struct {
	Schema string `json:"$schema"` // without it, opencode rewrites the file
	permissions
	Agents map[string]permissions `json:"agent,omitempty"`
}

// add takes the permissions of one more file. Two lists of rules for one agent have no known order.
func (all *opencodePermissions) add(path string) error {
	data, _ := readHost(path) // it has been read once already
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	if len(bytes.TrimSpace(data)) == 0 {
		return nil
	}
	var file opencodePermissions
	if scan(data, true) != nil || json.Unmarshal(data, &file) != nil {
		return fmt.Errorf("%s: its permissions cannot be read\nhint: repair it, or "+declineHint, path)
	}
	clashes := false
	either := func(earlier, later json.RawMessage) json.RawMessage {
		if later == nil {
			return earlier
		}
		clashes = clashes || earlier != nil && !bytes.Equal(earlier, later)
		return later
	}
	join := func(earlier, later permissions) permissions {
		return permissions{either(earlier.Rules, later.Rules), either(earlier.Tools, later.Tools)}
	}
	all.permissions = join(all.permissions, file.permissions)
	for name, agent := range file.Agents {
		if !agent.isEmpty() {
			all.Agents[name] = join(all.Agents[name], agent)
		}
	}
	if clashes {
		return fmt.Errorf("%s has permissions or tools, and so has another file there\nhint: keep them in one", path)
	}
	return nil
}

// addOpencodeRules moves the permissions of the host's settings into a file that is forced whole.
func (l *loader) addOpencodeRules(settings Object) error {
	rules := opencodePermissions{Schema: "https://opencode.ai/config.json", Agents: map[string]permissions{}}
	for _, name := range opencodeFiles {
		if err := rules.add(filepath.Join(l.dir, name)); err != nil {
			return err
		}
	}
	for _, pattern := range []string{"permission", "tools", "agent.*.permission", "agent.*.tools"} {
		dropPath(settings, "", pattern)
	}
	l.Seal.HasGuard = l.Seal.HasGuard || !rules.isEmpty() || len(rules.Agents) > 0
	text, err := json.MarshalIndent(rules, "", "  ")
	text = l.adaptOpencodeRules(text)
	l.Files = append(l.Files, File{Name: opencodeRules, Suffix: string(text) + "\n", Stamp: digest(text), Forced: true})
	return err
}

func (l *loader) adaptOpencodePlugins(settings Object) error {
	kept := []any{}
	for _, item := range settings.list("plugin") {
		source, _ := item.(string)
		if withOptions, ok := item.([]any); ok && len(withOptions) > 0 {
			source, _ = withOptions[0].(string)
		}
		code, problem := l.findOpencodePlugin(source)
		if hasPassword(source) {
			source, problem = filepath.Base(source), errHasPassword
		}
		if problem == nil {
			kept = append(kept, item)
		} else if err := l.leaveOutExtension("the plugin "+source, code, problem); err != nil {
			return err
		}
	}
	if settings["plugin"] != nil {
		settings["plugin"] = kept
	}
	return nil
}

// findOpencodePlugin returns where the host has a plugin's code, and why the container cannot have it.
func (l *loader) findOpencodePlugin(source string) (code string, problem error) {
	path := strings.TrimPrefix(source, "file://")
	switch {
	case strings.HasPrefix(path, "."):
		code = filepath.Join(l.dir, path)
		if !l.isCopied(code) {
			problem = errors.New("it is not in " + l.dir + "/plugins\nhint: move it there")
		}
		return code, problem
	case filepath.IsAbs(path) && l.Shows(path):
		return path, nil
	case filepath.IsAbs(path):
		return path, errLacks(path)
	}
	if flag := l.ToReach("@npm"); flag != "" {
		problem = errors.New("it is installed from npm\nhint: add " + flag)
	}
	cache, name := filepath.Join(l.Home, ".cache/opencode"), packageName(source)
	code = filepath.Join(cache, dependencies, name)
	if newer, _ := filepath.Glob(filepath.Join(cache, "packages", name+"*", dependencies, name)); len(newer) > 0 {
		code = newer[0]
	}
	return code, problem
}

// packageName takes the version off npm's NAME@VERSION.
func packageName(source string) string {
	if at := strings.LastIndex(source, "@"); at > 0 {
		return source[:at]
	}
	return source
}

// adaptOpencodeProvider takes a provider's keys out, and for the model's says what the run lacks.
func (l *loader) adaptOpencodeProvider(id string, provider Object, chosen bool) {
	n, options, known := &needs{loader: l, name: "OPENCODE " + id}, provider.child("options"), opencodeProviders[id]
	problem := n.reach(cmp.Or(options.text("baseURL"), known[0]))
	if problem != nil {
		delete(provider, "options")
	}
	if options["apiKey"] == nil {
		n.needVariable(cmp.Or(exportedKeyOf(id), known[1]), true)
	}
	problem = cmp.Or(problem, n.refer(options, "apiKey", variableFor(n.name+" API_KEY"), true), n.adaptHeaders(options))
	for _, model := range keys(provider.child("models")) {
		problem = cmp.Or(problem, n.adaptHeaders(provider.child("models").child(model)))
	}
	if chosen {
		n.admitProvider(id, problem)
	} else {
		n.admit("the provider "+id, problem)
	}
}

var fileReference = lazyregexp.New(`\{file:([^}]+)\}`)

// dropFileReferences removes each text at or below o[key] that includes a file which is not bridged.
// opencode does not start with one that is missing.
func (l *loader) dropFileReferences(o Object, key string) {
	for _, below := range keys(o.child(key)) {
		l.dropFileReferences(o.child(key), below)
	}
	if !strings.Contains(o.text(key), "{file:") {
		return
	}
	for _, match := range fileReference().FindAllStringSubmatch(o.text(key), -1) {
		path := l.expandHome(match[1])
		if !filepath.IsAbs(path) {
			path = filepath.Join(l.dir, path)
		}
		if isAbsolute := filepath.IsAbs(match[1]); isAbsolute && !l.Shows(path) || !isAbsolute && !l.isCopied(path) {
			delete(o, key)
			l.leaveOut("the setting %s, since the sandbox lacks %s\nhint: move that to %s/prompts", key, path, l.dir)
		}
	}
}
