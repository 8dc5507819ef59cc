package seed

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/pkg/internal/lazyregexp"
)

// shellWord matches a word of a shell's command, with its quotes, or else an operator that redirects.
var shellWord = lazyregexp.New(`(?:"[^"]*"|'[^']*'|[^\s;|&<>()"'])+|>`)

// adaptExpandedWords is adaptPath for the words that are paths only once a shell has expanded them, and for cd's.
func (l *loader) adaptExpandedWords(command string) (adapted string, err error) {
	if !strings.ContainsAny(command, `$"'`) && !strings.Contains(command, "cd ") {
		return command, nil
	}
	previous := ""
	adapted = shellWord().ReplaceAllStringFunc(command, func(word string) string {
		inside, problem := l.adaptExpandedWord(previous, word)
		previous, err = word, cmp.Or(err, problem)
		return inside
	})
	return adapted, err
}

func (l *loader) adaptExpandedWord(previous, word string) (string, error) {
	bare := strings.NewReplacer(`"`, "", "'", "").Replace(word)
	isPlain := !strings.ContainsAny(l.expandHome(bare), "$ ")
	if previous == ">" || previous != "cd" && isPlain || slices.ContainsFunc(referencesIn(bare), isSetByAgent) {
		return word, nil
	}
	path := l.expandVariables(l.expandHome(bare))
	if !filepath.IsAbs(path) || !exists(path) || isDir(path) != (previous == "cd") {
		return word, nil
	}
	written := filepath.Clean(path)
	rest, isInHome := strings.CutPrefix(written, l.Home+"/")
	if isInHome && (strings.HasPrefix(bare, "~") || strings.Contains(bare, "$HOME") || strings.Contains(bare, "${HOME")) {
		written = "~/" + rest
	}
	inside, err := l.adaptPath(written)
	if err != nil || inside == written && (written[0] == '~' || written == filepath.Clean(bare)) {
		return word, err
	}
	return quote(inside), nil
}

// isSetByAgent reports whether a hook gets a variable from the agent, or from its shell.
func isSetByAgent(name string) bool {
	return name == "PWD" || strings.HasSuffix(name, "_PROJECT_DIR") || strings.Contains(name, "PLUGIN_") ||
		name == "extensionPath" || name == "workspacePath"
}

// expandVariables puts the host's values in a word.
func (l *loader) expandVariables(word string) string {
	return os.Expand(word, func(reference string) string {
		name, otherwise, _ := strings.Cut(reference, ":-")
		if name == "HOME" {
			return l.Home
		}
		return cmp.Or(l.withheld.text(name), l.Getenv(name), l.expandVariables(otherwise))
	})
}

// checkVariables fails for a guard that reads a variable which it has on the host and lacks inside.
// Those of the agent's settings are also looked for in the guard's scripts.
func (l *loader) checkVariables(command string) error {
	for _, name := range referencesIn(command) {
		isOwn := isSetByAgent(name) || name == "HOME" || name == l.Variable
		if l.withheld[name] != nil || !isOwn && l.Getenv(name) != "" && !l.Passes(name) {
			return fmt.Errorf("it reads the variable %s\nhint: add --env %[1]s", name)
		}
	}
	if len(l.withheld) == 0 {
		return nil
	}
	for word := range strings.FieldsSeq(strings.NewReplacer(`"`, "", "'", "").Replace(command)) {
		path := l.expandHome(strings.Replace(word, filepath.Join(l.ContainerHome, l.Dir), l.dir, 1))
		if !filepath.IsAbs(path) {
			continue
		}
		script, _ := readHost(path) // most words are no script
		if slices.Contains(script, 0) {
			continue
		}
		names := strings.FieldsFunc(string(script), func(r rune) bool { return !inName(r) })
		if i := slices.IndexFunc(names, func(name string) bool { return l.withheld[name] != nil }); i >= 0 {
			return fmt.Errorf("%s reads the variable %s\nhint: add --env %[2]s", path, names[i])
		}
	}
	return nil
}
