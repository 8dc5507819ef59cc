package agent

import (
	"cmp"
	"iter"
	"os"
	"path/filepath"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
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

// addCodexLimits has the sandbox enforce what the user chose for Codex's own, by an argument or in its settings.
func (f *Files) addCodexLimits(p spec.Policy, home string, command []string) error {
	wd, _ := os.Getwd() // without one the layout fails
	cwd := files.Real(wd)
	project := files.Real(cmp.Or(p.Project, cwd))
	var limits seed.Limits
	if bridges(p) {
		var err error
		if limits, err = seed.CodexLimits(home, sourceOf(p, home), codexProfile(command), project, cwd); err != nil {
			return err
		}
	}
	if NameOf(command) == "codex" {
		for _, mode := range codexModes(command) {
			limits.ReadOnly = mode == "read-only"
		}
	}
	f.ReadOnly = limits.ReadOnly && !p.Review // which keeps its writes from the project already
	if len(limits.Kept) > 0 && !limits.ReadOnly && !p.Review {
		return seed.Unenforced(limits.Kept[0], "add --review, which holds back every write")
	}
	for _, path := range limits.Hidden {
		relative, isInProject := strings.CutPrefix(path, project+"/")
		if !isInProject {
			f.hidden = append(f.hidden, path)
			continue
		}
		mask, err := spec.ParseMask(relative)
		if err != nil {
			return seed.Unenforced(path, "write it as a --mask would be, as in **/.env")
		}
		f.Masks = append(f.Masks, mask)
	}
	return nil
}

// checkHidden fails if the sandbox has a file outside the project that the agent may not read.
func (r Request) checkHidden() error {
	for _, pattern := range r.Files.hidden {
		fixed, _, isPattern := strings.Cut(pattern, "*")
		if isPattern {
			fixed = filepath.Dir(fixed + "x")
		}
		if isPattern && files.Within(r.Project, fixed) {
			return seed.Unenforced(pattern, "list it under :workspace_roots, or by a path that leads into the project")
		}
		if r.Project != "/" && files.Exists(fixed) && r.Shows(fixed) { // a plan without files seems to show all
			return seed.Unenforced(pattern, "drop the --mount or --tool that shows it")
		}
	}
	return nil
}

// replaceCodexModes keeps the user's arguments from starting Codex's own sandbox. Ours enforces the mode.
func replaceCodexModes(args []string) {
	for i, mode := range codexModes(args) {
		if mode == "read-only" || mode == "workspace-write" {
			args[i] = strings.Replace(args[i], mode, unconfined, 1)
		}
	}
}
