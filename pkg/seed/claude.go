package seed

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
)

const claudeDir = ".claude"

// Claude describes Claude Code.
func Claude() Agent {
	return Agent{
		Dir: claudeDir, Variable: "CLAUDE_CONFIG_DIR", Settings: "settings.json", Login: ".credentials.json",
		Instructions: "CLAUDE.md",
		Copied:       []string{"rules", "skills", "commands", "agents", "output-styles", "keybindings.json"},
		Guards:       []string{"hooks"},
		Dropped: []string{
			"env.*", "apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "otelHeadersHelper", "mcpServers.*",
			"enabledPlugins.*", "extraKnownMarketplaces", "pluginConfigs",
			"sandbox", // its own needs a user namespace
		},
		Forced: []string{
			"permissions.deny", "permissions.ask", "permissions.disableBypassPermissionsMode",
			"hooks.*", "disableAllHooks",
		},
		adapt: adaptClaude,
	}
}

// guardEvents are those at which a hook can stop Claude Code from doing something.
var guardEvents = []string{"PreToolUse", "PermissionRequest", "UserPromptSubmit"}

// managedSettings are an administrator's. A sandbox does not have the file, which may hold a key.
const managedSettings = "/etc/claude-code/managed-settings.json"

// addManagedGuards adds the administrator's guards to the user's.
func addManagedGuards(settings Object) error {
	data, err := readHost(managedSettings)
	if err != nil {
		return ignore(err, fs.ErrNotExist)
	}
	managed, err := parse(data, false)
	if err != nil {
		return fmt.Errorf("%s: %w\nhint: have it repaired, or "+declineHint, managedSettings, err)
	}
	for section, names := range map[string][]string{
		"permissions": {"deny", "ask", "disableBypassPermissionsMode"},
		"hooks":       keys(managed.child("hooks")),
	} {
		for _, name := range names {
			if managed.child(section)[name] == nil {
				continue
			}
			if settings.child(section) == nil {
				settings[section] = map[string]any{}
			}
			forcePath(settings.child(section), managed.child(section), name)
		}
	}
	return nil
}

func adaptClaude(b *Bridge, h Host, settings Object) error {
	if err := addManagedGuards(settings); err != nil {
		return err
	}
	// ~ is another directory inside, and the project may lie in the host's.
	for _, key := range []string{"deny", "ask"} {
		permissions := settings.child("permissions")
		for _, item := range permissions.list(key) {
			if rule, _ := item.(string); strings.Contains(rule, "(~/") && !strings.HasPrefix(rule, "Bash") {
				permissions[key] = append(permissions.list(key), strings.Replace(rule, "(~/", "(/"+h.Home+"/", 1))
			}
		}
	}
	for _, event := range keys(settings.child("hooks")) {
		for _, group := range settings.child("hooks").list(event) {
			if err := adaptHooks(b, h, event, asObject(group)); err != nil {
				return err
			}
		}
	}
	if line := settings.child("statusLine"); line != nil {
		if err := adaptCommand(b, h, line); err != nil {
			delete(settings, "statusLine")
			b.note("not bridged: statusLine, since %v", err)
		}
	}
	if state, _ := readHost(filepath.Join(h.Home, ".claude.json")); namesServers(state) {
		b.note("not bridged: the MCP servers in ~/.claude.json; add those that you need inside, with claude mcp add")
	}
	return nil
}

// namesServers spares a start the parsing of a file that grows to megabytes.
func namesServers(state []byte) bool {
	return slices.ContainsFunc(bytes.Split(state, []byte(`"mcpServers"`))[1:], func(value []byte) bool {
		return bytes.HasPrefix(bytes.TrimLeft(value, ":{ \t\r\n"), []byte(`"`))
	})
}

func adaptHooks(b *Bridge, h Host, event string, group Object) error {
	kept := []any{}
	for _, hook := range group.list("hooks") {
		switch err := adaptCommand(b, h, asObject(hook)); {
		case err == nil:
			kept = append(kept, hook)
		case slices.Contains(guardEvents, event):
			return fmt.Errorf("a %s hook guards the agent, and cannot run inside, since %w\n"+
				"hint: move its files to %s/hooks, or show them with --tool; or "+declineHint, event, err, h.dir)
		default:
			b.note("not bridged: a %s hook, since %v", event, err)
		}
	}
	if group != nil {
		group["hooks"] = kept
	}
	return nil
}

// pathInCommand matches a word that is a path, with what precedes it and what stands for the home in it.
var pathInCommand = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(^|[\s"'=>]+)(~|\$HOME|\$\{HOME\})?(/[^\s"';|&<>()]+)`)
})

// adaptCommand makes the command of a hook name its files as the container does. It fails if that lacks one.
func adaptCommand(b *Bridge, h Host, hook Object) (err error) {
	if hook.text("type") == "http" {
		return errors.New("it calls a service")
	}
	command := hook.text("command")
	if command == "" {
		return nil
	}
	program, _, _ := strings.Cut(command, " ")
	if found, _ := exec.LookPath(program); filepath.IsAbs(found) && !strings.Contains(program, "/") && !h.Shows(found) {
		return fmt.Errorf("the sandbox lacks %s", found)
	}
	hook["command"] = pathInCommand().ReplaceAllStringFunc(command, func(word string) string {
		parts := pathInCommand().FindStringSubmatch(word)
		before, path := parts[1], filepath.Clean(parts[3])
		if parts[2] != "" {
			path = filepath.Join(h.Home, path)
		}
		info, missing := os.Stat(path)
		switch i := slices.IndexFunc(b.Files, func(f File) bool { return f.Source == path }); {
		case i >= 0:
			return before + filepath.Join(h.ContainerHome, claudeDir, b.Files[i].Name)
		case missing != nil || !info.Mode().IsRegular() || strings.Contains(before, ">"):
		case !h.Shows(path):
			err = fmt.Errorf("the sandbox lacks %s", path)
		case parts[2] != "":
			return before + path
		}
		return word
	})
	return err
}
