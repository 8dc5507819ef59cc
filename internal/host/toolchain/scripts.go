package toolchain

import (
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

// Only running a script would tell what it opens. These guess, so they serve for hints and never decide what is shown.
var (
	asksForOwnPath = pattern(`dirname|\$\{0[%:]|BASH_SOURCE|__file__|__dir|import\.meta|require_relative|FindBin`)
	isJavaScript   = pattern(`^#!.*\b(node|nodejs|bun|deno|tsx)\b`)
	// pythonImport also matches the line by which an old script of setuptools names its package.
	pythonImport = pattern(`(?m)^\s*(?:from |import |__requires__ = ')([\w-]+)`)
	// pathWord is a word that may be a path, after the variable that it starts with.
	pathWord = pattern(`(\$\{?HOME\b\}?"?|~|\$\w+)?([\w.@+/-]*)`)
)

var codeExtensions = []string{".sh", ".bash", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".jar"}

// pattern compiles at the first use, which most starts never come to. It is lazyregexp.New, which only pkg can import.
func pattern(text string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(text) })
}

func importsOf(script string) (modules []string) {
	for _, match := range pythonImport().FindAllStringSubmatch(script, -1) {
		modules = append(modules, strings.ReplaceAll(match[1], "-", "_"))
	}
	return modules
}

// siblings returns where a script that is shown alone has the files that it finds from its own path.
func (s *Search) siblings(script, text string) (needs []need) {
	dir := filepath.Dir(script)
	if s.shows(dir) || s.isInstalled(dir) {
		return s.settingsOf(filepath.Dir(dir), text)
	}
	top := s.checkoutOf(dir)
	if top != "" && isJavaScript().MatchString(text) { // it needs package.json and node_modules without naming them
		return []need{{dir: top}}
	}
	if top == "" && filepath.Base(dir) == "bin" && s.isSelfContained(filepath.Dir(dir)) {
		top = filepath.Dir(dir)
	}
	top = cmp.Or(top, dir)
	words := relativeWords(text)
	for _, base := range slices.Compact([]string{dir, top}) {
		present := map[string]bool{"..": base == dir}
		for _, entry := range s.list(base) {
			present[entry.Name()] = true
		}
		for _, word := range words {
			if first, _, _ := strings.Cut(word, "/"); !present[first] {
				continue
			}
			real, lacks := s.lacks(filepath.Join(base, word))
			if !lacks || files.Within(script, real) {
				continue
			}
			needed := top
			if !files.Within(real, top) {
				needed = cmp.Or(s.checkoutOf(real), directoryOf(real))
			}
			if s.isSelfContained(needed) {
				needs = append(needs, need{dir: needed})
			}
		}
	}
	return needs
}

// settingsOf returns the directories of settings that a script of an application in /opt names. They may hold passwords.
func (s *Search) settingsOf(top, script string) (needs []need) {
	for _, name := range []string{"/conf", "/config", "/etc"} {
		if strings.HasPrefix(top, "/opt/") && strings.Contains(script, name+"/") {
			if real, lacks := s.lacks(top + name); lacks {
				needs = append(needs, need{dir: real})
			}
		}
	}
	return needs
}

// relativeWords returns what in a script may be a path from its own directory.
func relativeWords(script string) (words []string) {
	for _, module := range importsOf(script) {
		words = append(words, module, module+".py")
	}
	if asksForOwnPath().MatchString(script) {
		for _, match := range pathWord().FindAllStringSubmatch(script, -1) {
			words = append(words, strings.TrimLeft(match[2], "/"))
		}
	}
	slices.Sort(words)
	return slices.Compact(words)
}

func directoryOf(path string) string {
	if files.IsRegular(path) {
		return filepath.Dir(path)
	}
	return path
}

// wrapped returns the checkouts whose code a script names in full. It passes over other
// files, so that no hint leads the user to show settings or credentials.
func (s *Search) wrapped(text string) (needs []need) {
	home := s.real(s.sandbox.Home)
	for _, match := range pathWord().FindAllStringSubmatch(text, -1) {
		variable, path := match[1], match[2]
		byHome := variable == "~" || strings.Trim(variable, `${}"`) == "HOME"
		if !filepath.IsAbs(path) || variable != "" && !byHome || byHome && s.sandbox.HasInHome(path) {
			continue
		}
		if byHome {
			path = filepath.Join(home, path)
		}
		isCode := slices.Contains(codeExtensions, filepath.Ext(path)) && files.IsRegular(path)
		if !isCode && !isProgram(path) {
			continue
		}
		real, lacks := s.lacks(path)
		if !byHome {
			path = real
		}
		switch top := s.checkoutOf(path); {
		case top == "":
		case byHome:
			needs = append(needs, need{top, strings.TrimPrefix(top, home)})
		case lacks:
			needs = append(needs, need{dir: top})
		}
	}
	return needs
}
