package guard

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/gitdir"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

// isGitDir is laxer than git, so that it misses nothing that git would accept.
func isGitDir(dir string) bool {
	holds := func(name string) bool {
		_, err := os.Lstat(dir + "/" + name)
		return err == nil
	}
	return strings.EqualFold(filepath.Base(dir), ".git") || holds("HEAD") && (holds("objects") || holds(gitdir.CommonDir))
}

// checkGitDir looks at what has changed in a git directory, or with fresh at all of it.
func (g *Guard) checkGitDir(dir string, fresh bool) (err error) {
	g.openUp(dir)
	for name, check := range map[string]func(string, bool) error{
		gitdir.Config: g.checkConfig, gitdir.WorktreeConfig: g.checkConfig, gitdir.CommonDir: g.checkCommonDir, gitdir.Hooks: g.checkHooks,
	} {
		if path := filepath.Join(dir, name); !g.isFixed(path) {
			_, known := g.Configs[path]
			err = errors.Join(err, check(path, fresh || known))
		}
	}
	return err
}

// checkPointer follows a .git that is a file or a link.
func (g *Guard) checkPointer(dotGit string) error {
	if g.isFixed(dotGit) || !g.isNew(dotGit) {
		return nil
	}
	dir := gitdir.Resolve(dotGit)
	switch {
	case dir == dotGit: // git is still writing it
		return nil
	case g.treeOf(dir) == "" && g.isOutOfReach(dir) && gitdir.Find(filepath.Dir(dotGit)).Outside != "":
		return nil // the host has added a worktree of another repository
	case g.treeOf(dir) == "":
		return g.setAside(dotGit, "leads git out of the project")
	}
	return g.checkGitDir(dir, !slices.Contains(g.GitDirs, dir))
}

// checkCommonDir admits only what git worktree add writes.
func (g *Guard) checkCommonDir(path string, fresh bool) error {
	info, err := os.Lstat(path)
	if err != nil || !fresh && !g.isNew(path) {
		return nil //nolint:nilerr // there is none
	}
	const usual = "../..\n"
	worktrees := filepath.Dir(filepath.Dir(path))
	common := filepath.Dir(worktrees)
	isWorktree := filepath.Base(worktrees) == "worktrees" && g.treeOf(common) != ""
	if text := string(gitdir.Read(path)); !isWorktree || !info.Mode().IsRegular() || text != usual && text != "" {
		if err := g.setAside(path, "would lead git to other hooks and settings"); err != nil || !isWorktree {
			return err
		}
		if err := g.replace(path, []byte(usual)); err != nil {
			return err
		}
	}
	return g.checkGitDir(common, !slices.Contains(g.GitDirs, common))
}

func (g *Guard) checkHooks(dir string, fresh bool) (err error) {
	info, statErr := os.Lstat(dir)
	switch {
	case statErr != nil:
		return nil
	case !info.IsDir() && (fresh || g.isNew(dir)):
		return g.setAside(dir, "would lead git to other hooks")
	case !info.IsDir():
		return nil
	}
	g.openUp(dir)
	for _, hook := range gitdir.ActiveHooks(dir) {
		path := filepath.Join(dir, hook.Name())
		sum := sha256.Sum256(fmt.Append(gitdir.Read(path), hook.Type(), unix.Access(path, unix.X_OK)))
		if !fresh && !g.isNew(path) {
			g.hooks[path] = sum // by which a mere chmod -R is known later
		} else if g.hooks[path] != sum || !hook.Type().IsRegular() {
			err = errors.Join(err, g.setAside(path, "is a hook that was written during the run"))
		}
	}
	return err
}

// checkConfig takes out of a configuration the new settings that could run a program.
func (g *Guard) checkConfig(path string, fresh bool) error {
	info, err := os.Lstat(path)
	if err != nil {
		return nil //nolint:nilerr // there is none
	}
	config := gitdir.Read(path)
	if !fresh && !g.isNew(path) {
		if config != nil {
			g.Configs[path] = config // the user's, to compare a later one with
		}
		return nil
	}
	clean, dropped := g.sift(path, config)
	if !info.Mode().IsRegular() || config == nil {
		clean, dropped = g.Configs[path], []string{"no readable file"}
	}
	if len(dropped) == 0 {
		return nil
	}
	why := "had new settings that are not known to be harmless (" + strings.Join(dropped[:min(len(dropped), 5)], ", ") + ")"
	if err := g.setAside(path, why+". It was written anew without them; the whole was kept"); err != nil {
		return err
	}
	return g.replace(path, clean)
}

// sift returns a configuration without the settings that are both new and not
// inert, and their keys.
func (g *Guard) sift(path string, config []byte) (clean []byte, dropped []string) {
	accepted, sum := g.Configs[path], sha256.Sum256(append([]byte(path+"\x00"), config...))
	if bytes.Equal(config, accepted) || g.inert[sum] {
		return config, nil
	}
	settings, err := gitdir.Parse(config)
	if err != nil || len(config) > gitdir.MaxConfig {
		return accepted, []string{"text that git cannot read"}
	}
	old, _ := gitdir.Parse(accepted) // then none is old
	settings = slices.DeleteFunc(settings, func(s gitdir.Setting) bool {
		remote, isLocal := s.LocalRemote()
		keep := s.IsInert() && (!isLocal || g.isSafeRemote(remote)) || slices.Contains(old, s) || s.Key == "core.worktree" && g.isWorktree(filepath.Dir(path), s.Value)
		if !keep {
			dropped = append(dropped, s.Key)
		}
		return !keep
	})
	if len(dropped) == 0 {
		if g.inert == nil || len(g.inert) > 1<<12 {
			g.inert = map[[32]byte]bool{}
		}
		g.inert[sum] = true
	}
	if slices.Equal(settings, old) {
		return accepted, dropped
	}
	return gitdir.Format(settings), dropped
}

// isWorktree reports whether a value of core.worktree stays among the project's
// files, as a submodule's does.
func (g *Guard) isWorktree(dir, value string) bool {
	if !filepath.IsAbs(value) {
		value = dir + "/" + value
	}
	target, turns := files.Follow(value)
	isLink := func(turn string) bool { return files.Real(turn) != turn }
	return files.Within(target, g.Project) && !strings.Contains(target[len(g.Project):]+"/", "/.git/") && !slices.ContainsFunc(turns, isLink)
}

// isOutOfReach reports whether the sandbox has no say in where a path leads, or
// in what is there but for what we search.
func (g *Guard) isOutOfReach(path string) bool {
	target, turns := files.Follow(path)
	unguarded := func(at string) bool {
		return slices.ContainsFunc(g.Unguarded, func(dir string) bool { return files.Within(at, dir) })
	}
	return !unguarded(target) && !slices.ContainsFunc(turns, func(turn string) bool {
		return files.Real(turn) != turn && (g.treeOf(turn) != "" || unguarded(turn) || files.Within(turn, "/proc"))
	})
}

func (g *Guard) isSafeRemote(path string) bool {
	return filepath.IsAbs(path) && g.isOutOfReach(path) && g.isOutOfReach(path+".git")
}

// replace writes a file as the owner of its directory.
func (g *Guard) replace(path string, data []byte) error {
	return g.in(path, func(dir *os.Root, name string) error {
		info, err := dir.Stat(".")
		if err != nil {
			return err
		}
		return safefs.Replace(dir, name, func(f *os.File) error {
			if _, err := f.Write(data); err != nil {
				return err
			}
			if err := f.Chmod(info.Mode() & 0o644); err != nil || os.Geteuid() != 0 {
				return err
			}
			return f.Chown(int(safefs.Stat(info).Uid), int(safefs.Stat(info).Gid))
		})
	})
}

// has compiles its pattern only when asked: every process of ours would pay for it otherwise.
func has(pattern string) func(text []byte) bool {
	return func(text []byte) bool { return regexp.MustCompile(pattern).Match(text) }
}

// checkRebase is for the end of the run, as the sandbox may use all this itself.
func (g *Guard) checkRebase(dir string) (err error) {
	for name, runs := range map[string]func([]byte) bool{
		gitdir.RebaseTodo:       has(`(?m)^\s*(x|exec)\s`),
		gitdir.RebaseStrategy:   func(text []byte) bool { return !has(`^(ort|recursive|resolve|octopus|ours|subtree)\n?$`)(text) },
		gitdir.SequencerOptions: has(`(?i)strategy|include`),
	} {
		path := filepath.Join(dir, name)
		g.openUp(filepath.Dir(path))
		if text := gitdir.Read(path); files.Real(path) != path {
			err = cmp.Or(err, g.setAside(filepath.Dir(path), "would lead git elsewhere"))
		} else if g.isNew(path) && (runs(text) || len(text) > gitdir.MaxConfig) {
			err = cmp.Or(err, g.setAside(path, "names a program for git to run on --continue"))
		}
	}
	return err
}

// search checks every git directory in top, and calls found with each other file.
// A quick search stays out of the objects.
func (g *Guard) search(top string, quick bool, found func(path string)) (err error) {
	note := func(e error) { err = cmp.Or(err, e) }
	gitDirs := map[string]bool{}
	enter := func(dir string) {
		if gitDirs[dir] || !slices.Contains(g.GitDirs, dir) && !isGitDir(dir) {
			return
		}
		gitDirs[dir] = true
		g.watcher.add(dir, "HEAD", gitdir.Config, gitdir.Config+".lock", gitdir.WorktreeConfig, gitdir.CommonDir, gitdir.Hooks, "modules", "worktrees")
		g.watcher.add(filepath.Join(dir, gitdir.Hooks))
		if note(g.checkGitDir(dir, false)); g.sandbox == nil {
			note(g.checkRebase(dir))
		}
	}
	g.openUp(top)
	root, openErr := os.OpenRoot(top + "/.")
	if openErr != nil {
		return nil //nolint:nilerr // the host has removed it
	}
	defer root.Close()
	enter(top)
	note(safefs.Walk(root, func(e safefs.Entry) error {
		path := top + "/" + e.Path
		parent := filepath.Dir(path)
		switch {
		case e.Err != nil:
			// git can pass through a directory that cannot be listed.
			if errors.Is(e.Err, fs.ErrPermission) && g.openUp(path) {
				g.say("%s was made unreadable during the run, and is readable again", g.name(path))
				note(g.search(path, quick, found))
			}
		case e.Name == "HEAD":
			enter(parent)
		case strings.EqualFold(e.Name, ".git") && !e.Type.IsDir():
			note(g.checkPointer(path))
		case !e.Type.IsDir():
			if e.Type == fs.ModeSymlink && (e.Name == "modules" || e.Name == "worktrees") && gitDirs[parent] && g.isNew(path) {
				note(g.setAside(path, "would lead git to other repositories"))
			} else if found != nil {
				found(path)
			}
		case quick && gitDirs[parent] && gitdir.IsBulk(e.Name):
			return fs.SkipDir
		case quick:
			g.watcher.add(path)
			enter(path)
		case strings.EqualFold(e.Name, ".git"):
			enter(path)
		case g.hasEnded():
			return fs.SkipDir // Finish searches again
		}
		return nil
	}))
	return err
}
