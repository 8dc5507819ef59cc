package gitdir

import (
	"maps"
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitconfig"
)

// filters has the files of a rebase, an am or a cherry-pick that can make
// --continue run a program or write elsewhere. Each returns the safe part of a
// text, given the one that the host has.
var filters = map[string]func(text, host string) string{
	"rebase-merge/git-rebase-todo": filterTodo,
	"rebase-merge/strategy":        filterStrategy,
	"rebase-merge/head-name":       filterHeadName,
	"rebase-merge/update-refs":     filterRefList,
	"rebase-merge/refs-to-delete":  filterRefList,
	"rebase-apply/head-name":       filterHeadName,
	"rebase-apply/apply-opt":       filterApplyOptions,
	"sequencer/todo":               filterTodo,
	"sequencer/opts":               filterOptions,
}

// Sequences returns the names for which [FilterSequence] can make a difference.
func Sequences() []string { return slices.Sorted(maps.Keys(filters)) }

// FilterSequence returns what the host may get of a file of an unfinished command,
// and whether name is such a file. host is the text that it has there now.
func FilterSequence(name string, text, host []byte) (safe []byte, ok bool) {
	filter := filters[name]
	if filter == nil {
		return nil, false
	}
	if string(text) == string(host) {
		return text, true
	}
	return []byte(filter(string(text), string(host))), true
}

var todoCommands = strings.Fields(`pick p reword r edit e squash s fixup f drop d break b label l reset t merge m
	revert noop`)

// filterTodo turns each exec into a comment, unless the host's list has it.
func filterTodo(text, host string) string {
	var safe strings.Builder
	hosts := strings.Split(host, "\n")
	for line := range strings.Lines(text) {
		isBlank := func(r rune) bool { return strings.ContainsRune(" \t\r\n", r) }
		words := append(strings.FieldsFunc(line, isBlank), "", "")
		command := words[0]
		isComment := command == "" || command[0] < 'a' || command[0] > 'z'
		isUpdate := (command == "update-ref" || command == "u") && IsRef(words[1])
		if !isComment && !isUpdate && !slices.Contains(todoCommands, command) &&
			!slices.Contains(hosts, strings.TrimSuffix(line, "\n")) {
			safe.WriteString("# ")
		}
		safe.WriteString(line)
	}
	return safe.String()
}

// A strategy that git does not have is the name of a program.
var strategies = []string{"ort", "recursive", "resolve", "octopus", "ours", "subtree"}

func filterStrategy(text, _ string) string {
	if text == "" || slices.Contains(strategies, strings.TrimSuffix(text, "\n")) {
		return text
	}
	return strategies[0] + "\n"
}

func filterHeadName(text, _ string) string {
	if text == "" || IsRef(strings.TrimSuffix(text, "\n")) {
		return text
	}
	return "detached HEAD\n"
}

func filterRefList(text, _ string) string {
	for line := range strings.Lines(text) {
		if word := strings.TrimSuffix(line, "\n"); !IsRef(word) && !IsID(word) {
			return ""
		}
	}
	return text
}

// filterApplyOptions drops a list that has more than the options about white space and context.
func filterApplyOptions(text, _ string) string {
	for _, word := range strings.Fields(text) {
		option := strings.TrimRight(strings.Trim(word, "'"), "0123456789")
		option, value, _ := strings.Cut(option, "=")
		known := []string{"-p", "-C", "--whitespace", "--ignore-whitespace", "--ignore-space-change", "--reject"}
		if !slices.Contains(known, option) || strings.ContainsAny(value, `'\`) {
			return "\n"
		}
	}
	return text
}

var sequencerOptions = strings.Fields(`no-commit edit allow-empty allow-empty-message drop-redundant-commits
	keep-redundant-commits signoff record-origin allow-ff mainline strategy-option allow-rerere-auto
	default-msg-cleanup`)

func filterOptions(text, _ string) string {
	settings, err := gitconfig.Parse([]byte(text))
	safe := slices.DeleteFunc(slices.Clone(settings), func(s gitconfig.Setting) bool {
		name, ok := strings.CutPrefix(s.Key, "options.")
		return !ok || !slices.Contains(sequencerOptions, name) &&
			(name != "strategy" || !slices.Contains(strategies, s.Value))
	})
	if err == nil && len(safe) == len(settings) {
		return text
	}
	return string(safe.Format())
}
