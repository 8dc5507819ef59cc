package repo

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitconfig"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitdir"
)

// ReadSmall returns a regular file that holds a few lines, or nothing.
func ReadSmall(file string) []byte {
	f, err := os.OpenFile(file, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() || info.Size() > gitconfig.MaxSize {
		return nil
	}
	data, _ := ReadAll(f) // see above
	return data
}

// Resolve returns the git directory that a .git directory, file or link stands for.
func Resolve(dotGit string) string { return cmp.Or(pointer(dotGit, "gitdir: "), files.Real(dotGit)) }

// CommonOf returns the git directory that has the objects and the configuration of dir.
func CommonOf(dir string) string {
	return cmp.Or(pointer(filepath.Join(dir, gitdir.CommonDir), ""), dir)
}

// Named returns the git directory as a .git file spells it, with any links, or "".
func Named(dotGit string) string { return pathIn(dotGit, "gitdir: ") }

// pointer returns where a file such as .git or commondir leads, or "".
func pointer(file, prefix string) string {
	if target := pathIn(file, prefix); target != "" {
		return files.Real(target)
	}
	return ""
}

func pathIn(file, prefix string) string {
	target, ok := strings.CutPrefix(strings.TrimRight(string(ReadSmall(file)), "\r\n"), prefix)
	target, _, _ = strings.Cut(target, "\x00")
	if !ok || target == "" {
		return ""
	}
	if !filepath.IsAbs(target) {
		target = filepath.Dir(file) + "/" + target
	}
	return target
}

// PointsBack reports whether a git directory outside a work tree says that it belongs to that.
// The .git that leads to it proves nothing, since a sandbox may have written it.
func PointsBack(dir, workTree string) bool {
	common := CommonOf(dir)
	if files.Within(dir, workTree) || files.Within(workTree, common) && dir == common {
		return false
	}
	if dir != common {
		return filepath.Dir(dir) == filepath.Join(common, "worktrees") &&
			pointer(filepath.Join(dir, gitdir.Backlink), "") == filepath.Join(workTree, ".git")
	}
	settings, _ := gitconfig.ReadFile(filepath.Join(dir, gitdir.Config)) // then it does not say
	value := settings.Get("core.worktree")
	return value != "" && files.Real(gitconfig.Expand(value, "~", dir)) == workTree
}

// Alternates returns the directories from which one of objects borrows.
func Alternates(objects string) (dirs []string) {
	const maxDirs = 64
	for queue := []string{objects}; len(queue) > 0 && len(dirs) < maxDirs; queue = queue[1:] {
		for line := range strings.Lines(string(ReadSmall(queue[0] + "/info/alternates"))) {
			if line = strings.TrimRight(line, "\r\n"); line == "" || line[0] == '#' {
				continue
			}
			if dir := filepath.Clean(gitconfig.Expand(line, "~", queue[0])); !slices.Contains(dirs, dir) {
				dirs, queue = append(dirs, dir), append(queue, dir)
			}
		}
	}
	return dirs
}
