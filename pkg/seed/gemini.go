package seed

import (
	"os"
	"path/filepath"
	"strings"
)

// Gemini describes gemini-cli.
func Gemini() Agent {
	return Agent{
		Dir: ".gemini", Variable: "GEMINI_CLI_HOME", Below: ".gemini", Login: "oauth_creds.json", Reference: "${%s}",
		Instructions: []string{"GEMINI.md"},
		Copied:       []string{"commands", "skills", "agents", "keybindings.json", "trustedFolders.json"},
		Guards:       []string{"policies", hooksDir, "extensions"},
		Extensions:   []string{"extensions"},
		Overrides:    []string{".env"},
		GuardEvents:  []string{"BeforeTool", "BeforeAgent", "BeforeModel", "BeforeToolSelection"},
		Documents: []Source{{
			Name: "settings.json", Comments: true, Hooks: "hooks", Servers: "mcpServers", adapt: adaptGemini,
			Dropped: []string{"tools.sandbox", "telemetry", "context.includeDirectories"},
			Guarded: Guarded{
				Forced: []string{"tools.exclude", "mcp.excluded", "hooks.*", "policyPaths", "security.disableYoloMode"},
				Fixed:  []string{"tools.core", "mcp.allowed", "hooksConfig", "security.folderTrust"},
				Sealed: []string{"hooks", "tools.allowed", "policyPaths", "adminPolicyPaths"},
			},
		}},
		hasImports: true, instructionsIn: geminiInstructions, variablesIn: geminiVariables, expandsArguments: true,
	}
}

// geminiVariables reads the agent's own .env.
func geminiVariables(dir string) Object {
	text, _ := readHost(filepath.Join(dir, ".env")) // most have none
	variables := Object{}
	for line := range strings.Lines(strings.TrimPrefix(string(text), "\ufeff")) {
		name, value, _ := strings.Cut(strings.TrimPrefix(strings.TrimSpace(line), "export "), "=")
		value, _, _ = strings.Cut(value, " #")
		variables[strings.TrimSpace(name)] = strings.Trim(value, ` "'`)
	}
	return variables
}

// geminiInstructions reads context.fileName, which is a name or a list of them.
func geminiInstructions(dir string) (names []string) {
	settings, _ := readSettings(filepath.Join(dir, "settings.json"), true) // the bridge reports a broken one
	context := settings.child("context")
	for _, item := range append(context.list("fileName"), context["fileName"]) {
		if name, _ := item.(string); filepath.Ext(name) == ".md" && filepath.Base(name) == name {
			names = append(names, name)
		}
	}
	return names
}

func addGeminiManaged(settings Object, path string) error {
	return addManagedGuards(settings, path, Guarded{
		Forced: []string{"tools.exclude", "mcp.excluded", "security.disableYoloMode", "hooks.*"},
		Fixed:  []string{"tools.core", "mcp.allowed"},
	})
}

func adaptGemini(l *loader, settings Object) error {
	err := addGeminiManaged(settings, "/etc/gemini-cli/settings.json")
	if err != nil {
		return err
	}
	l.dropAllowRules(settings.child("tools"), "allowed", "run_shell_command", "ShellTool")
	paths := settings.list("policyPaths")
	for i, item := range paths {
		path, _ := item.(string)
		if paths[i], err = l.adaptPath(path); err != nil {
			return lostGuard("an entry of policyPaths", err)
		}
	}
	extensions, _ := os.ReadDir(filepath.Join(l.dir, "extensions")) // most have none
	for _, entry := range extensions {
		if err := l.adaptGeminiExtension(filepath.Join(l.dir, "extensions", entry.Name())); err != nil {
			return err
		}
	}
	return nil
}

func (l *loader) adaptGeminiExtension(dir string) error {
	if !isDir(dir) {
		return nil
	}
	install, err := readSettings(filepath.Join(dir, ".gemini-extension-install.json"), false)
	if err != nil {
		return err
	}
	if install.text("type") == "link" {
		name := "the extension " + filepath.Base(dir)
		dir = install.text("source")
		switch {
		case l.Shows(dir):
			l.Seal.HasGuard = l.Seal.HasGuard || isDir(filepath.Join(dir, "policies"))
		case isDir(filepath.Join(dir, "policies")):
			return lostGuard(name, errLacks(dir))
		default:
			return l.leaveOutExtension(name, dir, errLacks(dir))
		}
	}
	if err := l.adaptPluginFile(filepath.Join(dir, "gemini-extension.json")); err != nil {
		return err
	}
	return l.adaptPluginFile(filepath.Join(dir, "hooks/hooks.json"))
}
