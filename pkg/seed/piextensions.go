package seed

import (
	"cmp"
	"path/filepath"
	"strings"
)

// PiAgent describes what a sandbox gets of pi's besides its settings and its models, which [Pi] handles.
func PiAgent() Agent {
	return Agent{
		Dir: ".pi/agent", Login: authFile, Reference: "${%s}",
		Instructions: []string{"AGENTS.override.md", "AGENTS.md", "CLAUDE.md"}, Usual: 1,
		Copied:      []string{"SYSTEM.md", "APPEND_SYSTEM.md", "skills", "prompts", "themes"},
		Guards:      []string{"extensions"},
		Extensions:  []string{"extensions"},
		Installed:   []string{"npm", "git"},
		GuardEvents: []string{"tool_call", "user_bash"},
		Documents:   []Source{{Name: "mcp.json", Servers: "mcpServers"}},
		inherited:   []string{"AGENTS.md", "CLAUDE.md"},
	}
}

// adaptPiResources makes the settings name each package and extension where the container has it.
// pi would skip in silence one that it cannot install.
func (l *loader) adaptPiResources() error {
	for _, key := range []string{"packages", "extensions"} {
		kept := []any{}
		for _, item := range l.Settings.list(key) {
			source, isText := item.(string)
			source = cmp.Or(source, asObject(item).text("source"))
			path := l.piResourcePath(source)
			if path != "" {
				l.Seal.Code = append(l.Seal.Code, path)
			}
			switch {
			case path == "":
			case l.isCopied(path):
				source = strings.TrimPrefix(path, l.dir+"/")
			case l.Shows(path) && !hasPassword(source):
				source = path
			default:
				problem := errLacks(path)
				if hasPassword(source) {
					problem = errHasPassword
				}
				if err := l.leaveOutExtension("the extension "+filepath.Base(path), path, problem); err != nil {
					return err
				}
				continue
			}
			if isText {
				item = source
			} else if asObject(item) != nil {
				asObject(item)["source"] = source
			}
			kept = append(kept, item)
		}
		if l.Settings.list(key) != nil {
			l.Settings[key] = kept
		}
	}
	l.Guarded.Sealed = []string{"packages", "extensions", "defaultProjectTrust", "shellCommandPrefix", "shellPath"}
	if len(l.Settings.list("packages")) > 0 {
		l.Guarded.Forced = []string{"packages"}
	}
	// An entry there can turn any extension off.
	if len(l.Settings.list("extensions")) > 0 || l.isCopied(filepath.Join(l.dir, "extensions")) {
		l.Guarded.Fixed = []string{"extensions"}
	}
	return nil
}

// piResourcePath returns where the host has the code of a source, or "" if it has none, or if that is a pattern.
func (l *loader) piResourcePath(source string) string {
	path := l.expandHome(source)
	address, isGit := strings.CutPrefix(source, "git:")
	if _, rest, isURL := strings.Cut(source, "://"); isURL {
		address, isGit = rest, true
	}
	if name, isNpm := strings.CutPrefix(source, "npm:"); isNpm {
		path = filepath.Join("npm", dependencies, packageName(name))
	} else if isGit {
		if user := strings.LastIndex(firstSegment(address), "@"); user >= 0 {
			address = address[user+1:]
		}
		address, _, _ = strings.Cut(address, "@")
		path = filepath.Join("git", strings.TrimSuffix(strings.Replace(address, ":", "/", 1), ".git"))
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(l.dir, path)
	}
	if source == "" || !exists(path) {
		return ""
	}
	return filepath.Clean(path)
}
