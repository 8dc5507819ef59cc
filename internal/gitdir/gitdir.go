// Package gitdir knows which files of a project decide what the host's git, and
// the host's other tools, will execute.
package gitdir

import (
	"bytes"
	"cmp"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

// The files of a git directory that can make git run a program.
const (
	Config         = "config"
	WorktreeConfig = "config.worktree"
	CommonDir      = "commondir"
	Hooks          = "hooks"
	RebaseTodo     = "rebase-merge/git-rebase-todo"
	// A merge strategy that git does not have is the name of a program.
	RebaseStrategy   = "rebase-merge/strategy"
	SequencerOptions = "sequencer/opts"
)

// IsBulk reports whether a directory in a git directory holds only data, and
// may hold a lot of it.
func IsBulk(name string) bool {
	return slices.Contains([]string{"objects", "refs", "logs", "lfs", "rr-cache"}, name)
}

// Repository is a project's repository. Its paths are absolute.
type Repository struct {
	// Outside is the git directory of a linked worktree or a submodule, which a
	// sandbox needs in order to commit. Unshown is one that does not say that it
	// belongs to the project, and so may be a sandbox's choice.
	Outside, Unshown string
	// Dirs are its git directories: its own, its worktrees' and its submodules'.
	Dirs []string
	// Fixed must not change. They may be links, or not exist.
	Fixed []string
	// TreeHooks are the directories of hooks that lie among the project's files.
	TreeHooks []string
}

// Find describes the repository at the top of a project, if there is one.
func Find(project string) (r Repository) {
	dotGit := filepath.Join(project, ".git")
	info, err := os.Lstat(dotGit)
	if err != nil {
		return r
	}
	own := Resolve(dotGit)
	if !info.IsDir() {
		r.Fixed = append(r.Fixed, dotGit)
	}
	common := commonOf(own)
	if !files.Within(own, project) || !files.Within(common, project) {
		if !belongs(own, common, project) {
			r.Unshown = common
			return r
		}
		r.Outside = common
	}
	r.add(common, project, true)
	return r
}

func commonOf(dir string) string { return cmp.Or(pointer(filepath.Join(dir, CommonDir), ""), dir) }

// Resolve returns the git directory that a .git directory, file or link stands for.
func Resolve(dotGit string) string {
	if target := pointer(dotGit, "gitdir: "); target != "" {
		return target
	}
	return files.Real(dotGit)
}

// pointer returns the path in a file such as .git or commondir, or "".
func pointer(file, prefix string) string {
	target, ok := strings.CutPrefix(strings.TrimRight(string(Read(file)), "\r\n"), prefix)
	target, _, _ = strings.Cut(target, "\x00")
	if !ok || target == "" {
		return ""
	}
	return from(filepath.Dir(file), target)
}

// from resolves a path that may be relative to dir.
func from(dir, path string) string { return files.Real(join(dir, path)) }

// join leaves ".." alone, since what precedes it may be a link.
func join(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return dir + "/" + path
}

// Read returns the start of a regular file, or nothing.
func Read(file string) []byte {
	if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	f, err := os.OpenFile(file, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer f.Close()
	data, _ := io.ReadAll(io.LimitReader(f, MaxConfig+1)) // what was read will do
	return data
}

// belongs reports whether a git directory outside the project points back at it.
func belongs(own, common, project string) bool {
	if files.Within(own, project) || files.Within(project, common) {
		return false
	}
	if own != common {
		return filepath.Dir(own) == filepath.Join(common, "worktrees") && pointer(filepath.Join(own, "gitdir"), "") == filepath.Join(project, ".git")
	}
	settings, _ := Parse(Read(filepath.Join(own, Config))) // without them it is not shown
	return slices.ContainsFunc(settings, func(s Setting) bool { return s.Key == "core.worktree" && from(own, s.Value) == project })
}

// add notes a git directory and those within it. A submodule's configuration is
// not fixed, because git submodule update writes it each time.
func (r *Repository) add(dir, project string, top bool) {
	r.Dirs = append(r.Dirs, dir)
	config, hooks := filepath.Join(dir, Config), filepath.Join(dir, Hooks)
	if info, err := os.Lstat(config); err == nil && (top || !info.Mode().IsRegular()) {
		r.Fixed = append(r.Fixed, config)
	}
	r.addNamed(config, project, 0)
	r.addNamed(filepath.Join(dir, WorktreeConfig), project, 0)
	if info, err := os.Lstat(hooks); err == nil && (top || !info.IsDir() || len(ActiveHooks(hooks)) > 0) {
		r.addHooks(hooks)
	}
	for _, nested := range []string{"worktrees", "modules"} {
		root, err := os.OpenRoot(filepath.Join(dir, nested) + "/.")
		if err != nil || files.Real(root.Name()) != filepath.Join(dir, nested) {
			continue
		}
		_ = safefs.Walk(root, func(e safefs.Entry) error { // the guard treats what is missed here as new
			if _, err := e.Dir.Lstat(e.Name + "/HEAD"); err != nil || !e.Type.IsDir() {
				return nil //nolint:nilerr // it is no git directory
			}
			r.add(filepath.Join(dir, nested, e.Path), project, false)
			return fs.SkipDir
		})
		root.Close()
	}
}

func (r *Repository) addHooks(dir string) {
	r.Fixed = append(r.Fixed, dir)
	for _, hook := range ActiveHooks(dir) {
		if hook.Type() == fs.ModeSymlink {
			r.Fixed = append(r.Fixed, filepath.Join(dir, hook.Name()))
		}
	}
}

// ActiveHooks returns the entries of a directory of hooks that git may run. It
// knows no hook with a dot in its name.
func ActiveHooks(dir string) []fs.DirEntry {
	entries, _ := os.ReadDir(dir + "/.") // no directory has none
	return slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return strings.Contains(e.Name(), ".") })
}

// addNamed adds the files and hooks that a configuration names.
func (r *Repository) addNamed(config, project string, depth int) {
	const maxDepth = 10 // as in git
	text := Read(config)
	if lower := bytes.ToLower(text); depth > maxDepth || !bytes.Contains(lower, []byte("include")) && !bytes.Contains(lower, []byte("hookspath")) {
		return
	}
	settings, _ := Parse(text) // then git does nothing in this repository
	for _, s := range settings {
		section, _, name := s.split()
		if rest, ok := strings.CutPrefix(s.Value, "~/"); ok {
			s.Value = filepath.Join(os.Getenv("HOME"), rest)
		}
		switch {
		case s.Value == "":
		case strings.HasPrefix(section, "include") && name == "path":
			if included := join(filepath.Dir(config), s.Value); !slices.Contains(r.Fixed, included) {
				r.Fixed = append(r.Fixed, included)
				r.addNamed(included, project, depth+1)
			}
		case s.Key == "core.hookspath" && files.Within(from(project, s.Value), r.Dirs[0]):
			r.addHooks(join(project, s.Value))
		case s.Key == "core.hookspath":
			r.TreeHooks = append(r.TreeHooks, from(project, s.Value))
		}
	}
}
