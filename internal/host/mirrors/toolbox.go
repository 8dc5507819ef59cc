package mirrors

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

const toolTimeout = 30 * time.Second

// toolbox runs the host's tools. The project is the adversary's, so nothing there
// may be run or read: not through PATH, a variable or a link.
type toolbox struct {
	project, home string
	env           []string
}

func newToolbox(project, home string) toolbox {
	h := toolbox{home: home}
	// A directory that holds the home is never a project.
	project = files.Real(project)
	if filepath.IsAbs(project) && !files.Within(files.Real(home), project) {
		h.project = project
	}
	// npm hands a script its settings, the project's .npmrc included.
	_, underNPM := os.LookupEnv("npm_execpath")
	for _, entry := range os.Environ() {
		switch name, value, _ := strings.Cut(entry, "="); {
		case name == "PATH":
			dirs := slices.DeleteFunc(filepath.SplitList(value), func(dir string) bool {
				return !filepath.IsAbs(dir) || h.inProject(dir)
			})
			h.env = append(h.env, "PATH="+strings.Join(dirs, ":"))
		case underNPM && strings.HasPrefix(name, "npm_"):
		case !h.namesProject(value):
			h.env = append(h.env, entry)
		}
	}
	return h
}

// inProject reports whether an absolute path lies in the project or passes through it.
func (h toolbox) inProject(path string) bool {
	if h.project == "" || !filepath.IsAbs(path) {
		return false
	}
	target, turns := files.Follow(path)
	return slices.ContainsFunc(append(turns, target), func(step string) bool { return files.Within(step, h.project) })
}

// namesProject reports whether a variable's value, or a word of it, is a path in the project.
func (h toolbox) namesProject(value string) bool {
	words := strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune(`:= "`, r) })
	return h.inProject(value) || slices.ContainsFunc(words, h.inProject)
}

func (h toolbox) getenv(name string) string {
	for _, entry := range h.env {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// checkOutsideProject refuses a tool's configuration files if a sandbox could have written one.
func (h toolbox) checkOutsideProject(paths ...string) error {
	if i := slices.IndexFunc(paths, h.inProject); i >= 0 {
		return fmt.Errorf("%s leads into the project, which may not change a preset", paths[i])
	}
	return nil
}

func (h toolbox) configDir() string {
	return cmp.Or(h.getenv("XDG_CONFIG_HOME"), filepath.Join(h.home, ".config"))
}

func (h toolbox) lookPath(tool string) (string, error) {
	for _, dir := range filepath.SplitList(h.getenv("PATH")) {
		path, err := exec.LookPath(filepath.Join(dir, tool))
		if err == nil && !h.inProject(path) {
			return path, nil
		}
	}
	return "", fmt.Errorf("the host has no %s: %w", tool, exec.ErrNotFound)
}

// run returns the output of a tool, with more variables. What the tool says on
// failure is left out, since it may quote a credential.
func (h toolbox) run(env []string, tool string, args ...string) (string, error) {
	path, err := h.lookPath(tool)
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(context.Background(), toolTimeout)
	defer cancel()
	output := func(program string, args ...string) ([]byte, error) {
		cmd := exec.CommandContext(ctx, program, args...)
		cmd.Dir = "/" // tools look for configuration from their directory upwards
		cmd.Env, cmd.WaitDelay = slices.Concat(h.env, env), time.Second
		return cmd.Output()
	}
	out, err := output(path, args...)
	if errors.Is(err, syscall.ENOEXEC) { // a script without #!, as pnpm's is
		out, err = output("/bin/sh", append([]string{path}, args...)...)
	}
	if err != nil {
		return "", fmt.Errorf("%s %s: %w", path, strings.Join(args, " "), err)
	}
	return string(out), nil
}
