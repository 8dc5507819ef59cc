package ignore

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitconfig"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/repo"
)

// File is the name of the rules in a directory.
const File = ".gitignore"

// Scope is what git ignores and tracks in a directory. Its paths are absolute. It
// runs no git, and a file that it cannot read ignores nothing.
type Scope struct {
	*Rules
	workTree, gitDir string
	tracked          func() repo.Paths
}

// IsTop reports whether a directory is the top of a work tree.
func IsTop(dir string) bool {
	_, err := os.Lstat(dir + "/.git")
	return err == nil
}

// Of returns the scope at the top of a work tree, before the [File] there.
func Of(workTree string) Scope {
	s := Scope{workTree: workTree, gitDir: repo.Resolve(workTree + "/.git")}
	common := repo.CommonOf(s.gitDir)
	s.Rules = s.With(workTree, repo.ReadSmall(userFile(workTree, common))).
		With(workTree, repo.ReadSmall(common+"/info/exclude"))
	s.tracked = sync.OnceValue(func() repo.Paths { return repo.ReadTracked(s.gitDir) })
	return s
}

func userFile(workTree, common string) string {
	home := host.Home()
	dir := filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), home+"/.config"), "git")
	config, _ := gitconfig.Load(home, dir+"/config", home+"/.gitconfig", common+"/config") // as far as it can be read
	return gitconfig.Expand(cmp.Or(config.Settings.Get("core.excludesfile"), dir+"/ignore"), home, workTree)
}

// Around returns the scope that a repository further up gives a directory, before the [File] there.
// It is empty if that ignores the directory, as a repository of the whole home does.
func Around(dir string) Scope {
	if IsTop(dir) {
		return Scope{}
	}
	for top := dir; top != "/"; {
		top = filepath.Dir(top)
		if !IsTop(top) {
			continue
		}
		s, at := Of(top), top
		for name := range strings.SplitSeq(strings.TrimPrefix(dir[len(top):], "/"), "/") {
			s, at = s.Enter(at), filepath.Join(at, name)
			if s.Match(at, true) {
				return Scope{}
			}
		}
		return s
	}
	return Scope{}
}

// Enter adds the rules in a directory.
func (s Scope) Enter(dir string) Scope {
	s.Rules = s.With(dir, repo.ReadSmall(dir+"/"+File))
	return s
}

// GitDir returns the git directory of the work tree.
func (s Scope) GitDir() string { return s.gitDir }

// Tracks reports whether the index has a file, or anything in a directory.
func (s Scope) Tracks(path string) bool {
	return s.tracked != nil && s.tracked().Has(strings.TrimPrefix(path[len(s.workTree):], "/"))
}
