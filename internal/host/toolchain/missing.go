package toolchain

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// A need is a directory that a program has code in, and that is not shown: it is the user's other work.
type need struct {
	dir string
	// inHome is its path from the home, if the program looks for it by HOME.
	inHome string
}

func (n need) flag() string {
	if n.inHome != "" {
		return shellquote.Join("--mount", n.dir+":"+filepath.Join(spec.SandboxHome, n.inHome))
	}
	return shellquote.Join("--tool", n.dir)
}

// Programs returns the names of the programs on PATH, but for the distribution's.
func (s *Search) Programs() []string { return slices.Sorted(maps.Keys(s.programs)) }

// Missing returns a warning for each directory that some programs need and the sandbox lacks, unless it has
// done so before. It reads those programs, so a start should ask only for the few that it is about to run.
func (s *Search) Missing(names []string) (warnings []string) {
	const mostNames = 3
	var needs []need
	users := map[need][]string{}
	for _, name := range names {
		for _, n := range s.needsOf(name) {
			if users[n] == nil {
				needs = append(needs, n)
			}
			if quoted := fmt.Sprintf("%q", name); len(users[n]) < mostNames && !slices.Contains(users[n], quoted) {
				users[n] = append(users[n], quoted)
			}
		}
	}
	for _, n := range needs {
		if s.sandbox.CanMount(n.dir) == nil && s.first("missing", n.flag()) {
			warnings = append(warnings, fmt.Sprintf("%q is left out, and has files of %s\n"+
				"hint: if the sandbox may read that directory, add %s", n.dir, strings.Join(users[n], ", "), n.flag()))
		}
	}
	return warnings
}

func (s *Search) needsOf(name string) (needs []need) {
	path := s.pathOf(name)
	if path == "" {
		return nil
	}
	paths := []string{path}
	if dir := filepath.Dir(path); filepath.Base(dir) == "shims" { // of pyenv and the like
		for _, version := range s.list(dir + "/../versions") {
			paths = append(paths, filepath.Join(dir, "../versions", version.Name(), "bin", name))
		}
	}
	for _, path := range paths {
		real, ok := s.follow(path)
		if !ok || !isProgram(real) {
			continue
		}
		if strings.HasPrefix(readHead(real), "#!") {
			text := readText(real)
			needs = slices.Concat(needs, s.siblings(real, text), s.wrapped(text), s.editables(interpreterOf(text), text))
		} else {
			needs = append(needs, s.editables(path, "")...)
		}
	}
	return needs
}

// lacks reports whether a path leads to something that the sandbox does not have, by no link that one could have made.
func (s *Search) lacks(path string) (real string, lacks bool) {
	real, ok := s.follow(path)
	return real, ok && !s.shows(real) && files.Exists(real)
}

// checkoutOf returns the top of the repository that a path is in, or else of its package, or else "".
func (s *Search) checkoutOf(path string) (top string) {
	for dir := path; s.isSelfContained(dir); dir = filepath.Dir(dir) {
		has := func(name string) bool { return files.Exists(filepath.Join(dir, name)) }
		if has(".git") {
			return dir
		}
		if top == "" && slices.ContainsFunc([]string{"package.json", "pyproject.toml", "setup.py"}, has) {
			top = dir
		}
	}
	return top
}
