package seed

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	// ClaudeState is the file in which Claude Code keeps its MCP servers and its account, among much else.
	ClaudeState = "~/.claude.json"
	// managedSettings are an administrator's. A sandbox does not have the file, which may hold a key.
	managedSettings = "/etc/claude-code/managed-settings.json"
)

// Claude describes Claude Code.
func Claude() Agent {
	return Agent{
		Dir: ".claude", Variable: "CLAUDE_CONFIG_DIR", Login: ".credentials.json", Reference: "${%s}",
		Instructions: []string{"CLAUDE.md"},
		Copied:       []string{"rules", "skills", "commands", "agents", "output-styles", "keybindings.json"},
		Guards:       []string{hooksDir},
		Installed:    []string{"plugins/cache"},
		GuardEvents:  []string{"PreToolUse", "PermissionRequest", "UserPromptSubmit"},
		Documents: []Source{{
			Name: "settings.json", Hooks: "hooks", adapt: adaptClaude,
			Dropped: []string{
				"env.*", "apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "otelHeadersHelper", "mcpServers.*",
				"pluginConfigs",
				"sandbox", // its own needs a user namespace
			},
			Guarded: Guarded{
				Forced: []string{
					"permissions.deny", "permissions.ask", "permissions.disableBypassPermissionsMode",
					"hooks.*", "disableAllHooks", "disabledMcpjsonServers",
				},
				// A variable can turn hooks off, or change what they run.
				Sealed: []string{"hooks", "env", "enabledPlugins", "extraKnownMarketplaces"},
			},
		}},
		hasImports: true, inherited: []string{"CLAUDE.md", "CLAUDE.local.md"}, variablesIn: claudeVariables,
		expandsArguments: true,
	}
}

func claudeVariables(dir string) Object {
	// The bridge reports a broken file.
	own, _ := readSettings(filepath.Join(dir, "settings.json"), false)
	managed, _ := readSettings(managedSettings, true)
	return overlay(overlay(Object{}, own.child("env")), managed.child("env"))
}

// adaptClaudeVariables hands over the values in the settings of the variables that the policy names.
func (l *loader) adaptClaudeVariables(settings Object) error {
	l.withheld = claudeVariables(l.dir)
	for _, name := range keys(l.withheld) {
		value := fmt.Sprint(l.withheld[name])
		switch {
		case l.Passes(name):
			if l.Getenv(name) == "" {
				l.Env = append(l.Env, name+"="+value)
			}
			if l.Getenv(name) == "" || l.Getenv(name) == value {
				delete(settings.child("env"), name)
			}
			delete(l.withheld, name)
		case slices.Contains(claudeClouds, name) && !slices.Contains([]string{"", "0", "false"}, value):
			return fmt.Errorf("your settings have %s, and without it the prompts would go to another service\n"+
				"hint: add --env %[1]s, with that service's variables and --allow; or "+declineHint, name)
		}
	}
	return nil
}

var claudeClouds = []string{"CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY"}

// nameClaudeMemory names the notes that Claude Code has kept on the host for this project.
func (l *loader) nameClaudeMemory() {
	name := strings.Map(func(r rune) rune {
		if inName(r) && r != '_' {
			return r
		}
		return '-'
	}, cmp.Or(l.Checkout, l.Project))
	if dir := filepath.Join(l.dir, "projects", name, "memory"); exists(filepath.Join(dir, "MEMORY.md")) {
		l.leaveOut("%s; the sandbox keeps a memory of its own", dir)
	}
}

func adaptClaude(l *loader, settings Object) error {
	if err := l.adaptClaudeVariables(settings); err != nil {
		return err
	}
	l.nameClaudeMemory()
	if err := checkManagedHooks(settings); err != nil {
		return err
	}
	err := addManagedGuards(settings, managedSettings, Guarded{
		Forced: []string{"permissions.deny", "permissions.ask", "permissions.disableBypassPermissionsMode", "hooks.*"},
	})
	if err != nil {
		return err
	}
	permissions := settings.child("permissions")
	// ~ is another directory inside: the project may lie in the host's, and ~/.agents lies in the sandbox's.
	spellings := strings.NewReplacer("(~/", "(/"+l.Home+"/", "(/"+l.Home+"/", "(~/")
	for _, key := range []string{"deny", "ask"} {
		l.widenClaudeRules(permissions.list(key))
		for _, item := range permissions.list(key) {
			rule, _ := item.(string)
			if twin := spellings.Replace(rule); twin != rule && !strings.HasPrefix(rule, "Bash") {
				permissions[key] = append(permissions.list(key), twin)
			}
		}
	}
	l.dropAllowRules(permissions, "allow", "Bash")
	if line := settings.child("statusLine"); line != nil {
		err := checkCommand(line)
		if err == nil {
			err = l.adaptHook(line, false)
		}
		if err != nil {
			delete(settings, "statusLine")
			l.leaveOut("statusLine, since %v", err)
		}
	}
	if err := l.addClaudePlugins(settings); err != nil {
		return err
	}
	return l.addClaudeServers(settings)
}

// checkManagedHooks refuses a user's switch that spares an administrator's hooks on the host, and would not inside.
func checkManagedHooks(settings Object) error {
	const off = "disableAllHooks"
	if settings[off] != true {
		return nil
	}
	managed, _ := readSettings(managedSettings, true) // addManagedGuards reports it
	if managed[off] == true || len(managed.child("hooks")) == 0 {
		return nil
	}
	return lostGuard("a hook in "+managedSettings,
		errors.New(off+" would turn it off there\nhint: take that out of your settings.json"))
}

// addManagedGuards adds some keys of an administrator's file to the user's settings.
// The user can add to a list that is forced, but not to one that is fixed.
func addManagedGuards(settings Object, path string, guards Guarded) error {
	managed, err := readSettings(path, true)
	for _, guard := range slices.Concat(guards.Forced, guards.Fixed) {
		section, name, _ := strings.Cut(guard, ".")
		for _, key := range keys(managed.child(section)) {
			if name != "*" && name != key {
				continue
			}
			if settings.child(section) == nil {
				settings[section] = map[string]any{}
			}
			forcePath(settings.child(section), managed.child(section), key, slices.Contains(guards.Forced, guard))
		}
	}
	return err
}

// addClaudePlugins has Claude Code load the plugins from where the host has installed them.
func (l *loader) addClaudePlugins(settings Object) error {
	enabled := settings.child("enabledPlugins")
	drop(settings, "enabledPlugins", "extraKnownMarketplaces") // it would try to install them again
	installed, err := readSettings(filepath.Join(l.dir, "plugins/installed_plugins.json"), false)
	if err != nil {
		return err
	}
	for _, id := range keys(installed.child("plugins")) {
		for _, item := range installed.child("plugins").list(id) {
			plugin := asObject(item)
			project, dir := plugin.text("projectPath"), plugin.text("installPath")
			isElsewhere := project != "" && project != l.Project && project != l.Checkout
			if project == "" && enabled[id] != true || isElsewhere || !isDir(dir) {
				continue
			}
			if err := l.addClaudePlugin(id, dir); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *loader) addClaudePlugin(id, dir string) error {
	if !l.Shows(dir) {
		return l.leaveOutExtension("the plugin "+id, dir, errLacks(dir))
	}
	l.Args = append(l.Args, "--plugin-dir", dir)
	// Its manifest may have more hooks and MCP servers, or name further files of them.
	files := []string{filepath.Join(dir, "hooks/hooks.json"), filepath.Join(dir, ".mcp.json")}
	path := filepath.Join(dir, ".claude-plugin/plugin.json")
	manifest, err := readSettings(path, false)
	if err != nil {
		return err
	}
	named := []any{manifest["hooks"], manifest["mcpServers"]}
	for _, item := range slices.Concat(named, manifest.list("hooks"), manifest.list("mcpServers")) {
		if name, isName := item.(string); isName && filepath.IsLocal(name) {
			files = append(files, filepath.Join(dir, name))
		}
	}
	for _, file := range slices.Compact(slices.Sorted(slices.Values(append(files, path)))) {
		if err := l.adaptPluginFile(file); err != nil {
			return err
		}
	}
	return nil
}

// addClaudeServers bridges the user's MCP servers, and those that were added for this project.
func (l *loader) addClaudeServers(settings Object) error {
	path := filepath.Join(l.Home, ".claude.json")
	if os.Getenv(l.Variable) != "" {
		path = filepath.Join(l.dir, ".claude.json")
	}
	data, err := os.ReadFile(path) // it may well be larger than a document
	if ignore(err, fs.ErrNotExist) != nil {
		return fmt.Errorf("%w\nhint: repair it, or "+declineHint, err)
	}
	type scope struct {
		Servers  Object   `json:"mcpServers"`
		Disabled []string `json:"disabledMcpServers"`
		// Declined are those of the project's own .mcp.json.
		Declined []string `json:"disabledMcpjsonServers"`
	}
	var state struct {
		scope
		Projects map[string]scope `json:"projects"`
	}
	if namesServers(data) {
		data = bytes.TrimPrefix(data, []byte("\ufeff"))
		if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(data, &state)); ok {
			return explainSyntax(path, errorAt(data, int(syntax.Offset)-1, "not valid JSON"))
		}
	}
	servers := overlay(Object{}, state.Servers)
	for _, dir := range slices.Compact([]string{l.Checkout, l.Project}) {
		project := state.Projects[dir]
		for name, server := range project.Servers {
			servers[name] = server
		}
		drop(servers, project.Disabled...)
		for _, name := range slices.Concat(project.Disabled, project.Declined) {
			settings["disabledMcpjsonServers"] = append(settings.list("disabledMcpjsonServers"), name)
		}
	}
	l.adaptServers(servers)
	document := Document{Name: ClaudeState, Host: l.claudeAnswers(data), Optional: true}
	if len(servers) > 0 {
		document.Host["mcpServers"] = map[string]any(servers)
	}
	l.Seed.Documents = append(l.Seed.Documents, document)
	return nil
}

// namesServers spares a start the parsing of a file that grows to megabytes.
func namesServers(state []byte) bool {
	// The key of each list of them ends so.
	return slices.ContainsFunc(bytes.Split(state, []byte(`Servers"`))[1:], func(value []byte) bool {
		return bytes.HasPrefix(bytes.TrimLeft(value, ":{[ \t\r\n"), []byte(`"`))
	})
}
