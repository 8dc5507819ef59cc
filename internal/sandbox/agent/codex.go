package agent

import (
	"iter"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/pkg/seed"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// unconfined is the mode in which Codex starts no sandbox of its own.
const unconfined = "danger-full-access"

// optionValues yields the index and the value of each argument that ends in the value of an option.
func optionValues(args []string, short, long string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		for i := 1; i < len(args) && args[i] != "--"; i++ {
			value, found := strings.CutPrefix(args[i], long+"=")
			if (args[i] == short || args[i] == long) && i+1 < len(args) {
				i++
				value, found = args[i], true
			} else if attached, ok := strings.CutPrefix(args[i], short); ok && attached != "" {
				value, found = strings.TrimPrefix(attached, "="), true
			}
			if found && !yield(i, value) {
				return
			}
		}
	}
}

// codexModes yields the index and the mode of each argument that chooses Codex's sandbox, the strongest last.
func codexModes(args []string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		for i, setting := range optionValues(args, "-c", "--config") {
			key, mode, _ := strings.Cut(setting, "=")
			if strings.TrimSpace(key) == "sandbox_mode" && !yield(i, strings.Trim(mode, ` "'`)) {
				return
			}
		}
		optionValues(args, "-s", "--sandbox")(yield)
	}
}

// codexProfile returns the profile that a command chooses, if it is Codex.
func codexProfile(command []string) (profile string) {
	if NameOf(command) == "codex" {
		for _, chosen := range optionValues(command, "-p", "--profile") {
			profile = chosen
		}
	}
	return profile
}

// codexIsReadOnly reports whether the user has chosen Codex's read-only mode, by an argument or in its settings.
func codexIsReadOnly(p spec.Policy, home string, command []string) (bool, error) {
	var mode string
	if NameOf(command) == "codex" {
		for _, chosen := range codexModes(command) {
			mode = chosen
		}
	}
	if mode != "" || !bridges(p) {
		return mode == "read-only", nil
	}
	return seed.CodexIsReadOnly(sourceOf(p, home), codexProfile(command))
}

// replaceCodexModes keeps the user's arguments from starting Codex's own sandbox. Ours enforces the mode.
func replaceCodexModes(args []string) {
	for i, mode := range codexModes(args) {
		if mode == "read-only" || mode == "workspace-write" {
			args[i] = strings.Replace(args[i], mode, unconfined, 1)
		}
	}
}
