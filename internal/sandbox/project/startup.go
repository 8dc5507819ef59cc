package project

import (
	"fmt"
	"hash/crc32"
	"path"
	"slices"
	"strings"
)

// startupNames are the files that a shell, an editor, an agent or a tool runs or
// obeys on entering a directory, without being asked to.
var startupNames = []string{
	".envrc", ".env.sh", "mise.toml", ".mise.toml", "mise.local.toml", ".mise.local.toml", ".rvmrc",
	".exrc", ".nvim.lua", ".nvimrc", ".lvimrc", ".dir-locals.el", ".devcontainer.json", ".gdbinit",
	".mcp.json", "opencode.json", "opencode.jsonc", ".aider.conf.yml",
	".pre-commit-config.yaml", ".gitmodules",
	".npmrc", ".yarnrc", ".yarnrc.yml", ".pnpmfile.cjs", ".pnpmfile.mjs", "bunfig.toml",
}

// startupDirs has patterns for such files within a tool's directory.
var startupDirs = map[string][]string{
	".vscode": {"*.json"}, ".zed": {"*.json"}, ".devcontainer": {"*"}, ".idea": {"runConfigurations", "*Tasks.xml"},
	".claude": {"settings*.json", "hooks", "agents", "skills"},
	".codex":  {"*.toml", "hooks*"}, ".cursor": {"*.json", "hooks"},
	".gemini": {"settings.json"}, ".pi": {"settings.json", "mcp.json", "extensions"},
	".opencode": {"plugin*", "tool*", "opencode.json*"}, ".github": {"hooks"},
	".husky": {"*"}, ".githooks": {"*"}, ".git-hooks": {"*"}, ".hooks": {"*"}, ".cargo": {"config*"},
	".config": {"mise", "mise.toml"}, ".mise": {"config*"},
}

// MayExecute reports whether the host may execute a file or a link unasked. The
// path is relative to the project.
func MayExecute(file string) bool {
	// Packages bring their authors' settings along, and nobody works there.
	if strings.Contains("/"+file, "/node_modules/") || strings.Contains(file, "/site-packages/") {
		return false
	}
	name := path.Base(file)
	_, linked := startupDirs[name]
	if linked || slices.Contains(startupNames, name) || strings.HasSuffix(name, ".code-workspace") || isLefthook(name) {
		return true
	}
	var parent string
	for part := range strings.SplitSeq(file, "/") {
		for _, pattern := range startupDirs[parent] {
			if matched, _ := path.Match(pattern, part); matched { // the patterns are valid
				return true
			}
		}
		parent = part
	}
	return false
}

// isLefthook recognises each spelling of lefthook's configuration.
func isLefthook(name string) bool {
	base, format, _ := strings.Cut(strings.TrimPrefix(name, "."), ".")
	return (base == "lefthook" || base == "lefthook-local") &&
		slices.Contains([]string{"yml", "yaml", "toml", "json", "jsonc"}, format)
}

// startupDigest changes with the lists above.
func startupDigest() string {
	return fmt.Sprintf("%08x", crc32.ChecksumIEEE(fmt.Append(nil, startupNames, startupDirs)))
}

// ListExecutables words the notice of changed files that the host may execute.
func ListExecutables(paths []string) string {
	const most = 100
	if len(paths) > most {
		paths = append(paths[:most:most], "and more")
	}
	notice := "the host may execute these new or changed files, so read them first:"
	for _, file := range paths {
		notice += "\n  " + strings.ReplaceAll(file, "\n", `\n`)
	}
	return notice
}
