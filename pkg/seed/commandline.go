package seed

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/pkg/keyscan"
)

// fetchers are the programs that download a server as it starts, and from where.
var fetchers = map[string]string{"npx": "@npm", "bunx": "@npm", "pnpx": "@npm", "uvx": "@pypi", "pipx": "@pypi"}

// commandLine returns the program of a server or a hook, and its arguments. opencode has them in one list.
func commandLine(o Object) (words []string) {
	if program := o.text("command"); program != "" {
		words = []string{program}
	}
	return append(words, texts(slices.Concat(o.list("command"), o.list("args")))...)
}

func texts(items []any) (words []string) {
	for _, item := range items {
		words = append(words, fmt.Sprint(item))
	}
	return words
}

// adaptCommandLine handles the program of a local server. A word that may be a key moves to a variable.
func (n *needs) adaptCommandLine(server Object) (err error) {
	if dir := server.text("cwd"); dir != "" {
		if server["cwd"], err = n.adaptArgument(dir); err != nil {
			return err
		}
	}
	words := commandLine(server)
	if len(words) == 0 {
		return nil
	}
	if err := n.checkServerProgram(words[0]); err != nil {
		return err
	}
	suspect, moved := keyscan.InArguments(words), Object{}
	for i, word := range words {
		if words[i], err = n.adaptArgument(word); err != nil {
			return err
		}
		if slices.Contains(suspect, i) {
			moved[n.argumentVariable(i)] = words[i]
		}
	}
	if len(moved) > 0 {
		n.hasSuspectArgument = true
		if words, err = n.referArguments(server, words, moved); err != nil {
			return err
		}
	}
	setCommandLine(server, words)
	return nil
}

func (n *needs) argumentVariable(i int) string { return variableFor(fmt.Sprint(n.name, " arg ", i)) }

// referArguments returns a command line that takes the moved words from their variables.
func (n *needs) referArguments(server Object, words []string, moved Object) ([]string, error) {
	script := "exec"
	for i, word := range words {
		variable := n.argumentVariable(i)
		switch below, isInHome := strings.CutPrefix(word, "~/"); {
		case moved[variable] == nil && isInHome:
			script += " ~/" + quote(below)
		case moved[variable] == nil:
			script += " " + quote(word)
		case !n.expandsArguments:
			script += ` "$` + variable + `"`
		default:
			if err := n.refer(moved, variable, variable, false); err != nil {
				return nil, err
			}
			words[i] = moved.text(variable)
		}
	}
	if n.expandsArguments {
		return words, nil
	}
	overlay(server, Object{"env": map[string]any(moved)}) // whose values are taken out next
	return []string{"/bin/sh", "-c", script}, nil
}

func setCommandLine(server Object, words []string) {
	var items []any
	for _, word := range words {
		items = append(items, word)
	}
	if server.text("command") == "" {
		server["command"] = items
		delete(server, "args")
		return
	}
	server["command"] = items[0]
	if len(items) > 1 {
		server["args"] = items[1:]
	}
}

func (n *needs) checkServerProgram(program string) error {
	name := filepath.Base(program)
	if name == "docker" || name == "podman" {
		return errors.New("it starts a container")
	}
	if registry := fetchers[name]; registry != "" {
		n.lacks(n.ToReach(registry))
	}
	return n.checkProgram(program)
}

func (n *needs) adaptArgument(word string) (string, error) {
	n.needReferences(word)
	if url := strings.TrimPrefix(word, "git+"); strings.HasPrefix(url, "http://") || strings.HasPrefix(url, "https://") {
		return word, n.reach(url)
	}
	if flag, value, hasValue := strings.Cut(word, "="); hasValue {
		value, err := n.adaptPath(value)
		return flag + "=" + value, err
	}
	return n.adaptPath(word)
}

// commandOf returns a hook, or a setting like one, as a shell would be given it.
func commandOf(hook Object) string {
	if hook["args"] == nil && hook.list("command") == nil {
		return hook.text("command")
	}
	return joinWords(commandLine(hook))
}

func joinWords(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		if quoted[i] = word; !isReference(word) {
			quoted[i] = quoteIfNeeded(word)
		}
	}
	return strings.Join(quoted, " ")
}

// checkCommand fails for a hook, or a setting like one, that may have a key written in it.
func checkCommand(hook Object) error {
	command := commandOf(hook)
	if keyscan.IsPlainCommand(command) {
		return nil
	}
	hint := "have it read a variable, and pass that with --env; if it is no key, end the command with # " + keyscan.Waiver
	if command != hook.text("command") {
		hint = "put the command in a script, with any key in a variable"
	}
	return fmt.Errorf("what follows %q in its command may be a key\nhint: %s", keyscan.PlainStart(command), hint)
}
