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
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// MayHoldCredentials reports whether a path in a tree is a repository's configuration, reflog or hook.
func MayHoldCredentials(name string) bool {
	inGit := inGitDir(name)
	return isLog(inGit) || isHook(inGit) || path.Base(inGit) == gitdir.Config || path.Base(inGit) == gitdir.WorktreeConfig
}

// inGitDir returns the part of a path below .git, or "".
func inGitDir(name string) string {
	_, below, _ := strings.Cut("/"+name, "/.git/")
	return below
}

func isLog(name string) bool {
	return strings.HasSuffix("/"+name, "/logs/"+gitdir.Head) || strings.Contains("/"+name, "/logs/refs/")
}

func isHook(name string) bool {
	before, _, found := strings.Cut("/"+name, "/"+gitdir.Hooks+"/")
	return found && !strings.Contains(before, "/refs") && path.Ext(name) != ".sample"
}

// RemoveCredentials takes them out of such files in a user's copy of a tree. A file without any stays as it is.
func RemoveCredentials(copied *os.Root, user spec.User, names []string, notify func(string)) error {
	keys := newKeySearch()
	defer keys.Save()
	for _, name := range names {
		text, err := readCopy(copied, name)
		if err != nil {
			return fmt.Errorf("look for credentials in the copy of %s: %w", name, err)
		}
		var clean []byte
		if isHook(inGitDir(name)) {
			clean = keys.WithoutKeys(name, text, notify)
		} else {
			clean = withoutCredentials(name, text)
		}
		if slices.Equal(clean, text) {
			continue
		}
		if err := safefs.As(user, func() error { return copied.WriteFile(name, clean, 0o644) }); err != nil {
			return fmt.Errorf("take the credentials out of the copy of %s: %w", name, err)
		}
	}
	return nil
}

// readCopy returns nothing for what is no regular file, and for a large compiled hook.
func readCopy(copied *os.Root, name string) ([]byte, error) {
	if info, err := copied.Lstat(name); err != nil || !info.Mode().IsRegular() {
		return nil, repo.IfPresent(err)
	}
	f, _, err := safefs.Open(copied, name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if isHook(inGitDir(name)) {
		return repo.ReadHook(f)
	}
	return repo.ReadAll(f)
}

// withoutCredentials cleans a reflog or a configuration.
func withoutCredentials(name string, text []byte) []byte {
	if settings, err := gitconfig.Parse(text); err == nil && !isLog(name) {
		if safe := settings.WithoutCredentials(); !slices.Equal(safe, settings) {
			return safe.Format()
		}
	}
	return repo.Redact(text)
}
