package git

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitconfig"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitdir"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/repo"
)

// MayHoldCredentials reports whether a path in a tree is a repository's configuration, reflog or hook.
func MayHoldCredentials(name string) bool {
	_, inGit, _ := strings.Cut("/"+name, "/.git/")
	return isLog(inGit) || isHook(inGit) || path.Base(inGit) == gitdir.Config || path.Base(inGit) == gitdir.WorktreeConfig
}

func isLog(name string) bool {
	return strings.HasSuffix("/"+name, "/logs/"+gitdir.Head) || strings.Contains("/"+name, "/logs/refs/")
}

func isHook(name string) bool {
	before, _, found := strings.Cut("/"+name, "/"+gitdir.Hooks+"/")
	return found && !strings.Contains(before, "/refs") && path.Ext(name) != ".sample"
}

// RemoveCredentials takes them out of such files in a copy of a tree. A file without any stays as it is.
func RemoveCredentials(copied *os.Root, names []string, notify func(string)) error {
	for _, name := range names {
		_, inGit, _ := strings.Cut("/"+name, "/.git/")
		info, err := copied.Lstat(name)
		if err != nil || !info.Mode().IsRegular() || isHook(inGit) && info.Size() > repo.MaxScript {
			continue
		}
		text, err := safefs.ReadFile(copied, name, repo.MaxFile)
		if err != nil {
			return err
		}
		clean := repo.Redact(text)
		if isHook(inGit) {
			clean = repo.WithoutKeys(name, text, notify)
		} else if settings, err := gitconfig.Parse(text); err == nil && !isLog(name) {
			if safe := settings.WithoutCredentials(); !slices.Equal(safe, settings) {
				clean = safe.Format()
			}
		}
		if slices.Equal(clean, text) {
			continue
		}
		if err := copied.WriteFile(name, clean, 0o644); err != nil {
			return fmt.Errorf("take the credentials out of the copy of %s: %w", name, err)
		}
	}
	return nil
}
