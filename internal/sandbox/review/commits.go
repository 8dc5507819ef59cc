package review

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/repo"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/patch"
)

// IsHistory reports whether a change moves a ref or rewrites its log. To force
// one over the host's would lose the host's commits.
func (c Change) IsHistory() bool {
	return c.InGit && (strings.Contains(c.Path, "/refs/") ||
		strings.HasSuffix(c.Path, "/HEAD") || strings.HasSuffix(c.Path, "/packed-refs"))
}

// isNewObject reports whether a change only adds to git's objects.
func (c Change) isNewObject() bool {
	return c.InGit && c.git == nil && c.Change == "added" && !c.Held && strings.Contains(c.Path, "/objects/")
}

// Branch puts the sandbox's last commit on a new branch of the host's. It applies
// nothing but git's objects.
func (r *Review) Branch(changes []Change, name string) error {
	if r.HasHeld() && len(r.Git.Repositories) > 0 {
		return r.branchHeld(name)
	}
	commit := r.head(changes)
	if strings.Trim(commit, "0123456789abcdef") != "" || commit == "" {
		return errNoCommit
	}
	applied, err := r.Apply(only(changes, Change.isNewObject), true)
	if err != nil {
		return err
	}
	if len(applied.Refused) > 0 {
		return fmt.Errorf("add %s: %w", applied.Refused[0].Path, applied.Refused[0].Why)
	}
	git := exec.Command(repo.FindProgram(r.Project()), "-C", r.Project(), "branch", "--", name, commit)
	if out, err := git.CombinedOutput(); err != nil {
		return fmt.Errorf("git branch: %s", strings.TrimSpace(string(out)))
	}
	return nil
}

// head resolves HEAD as the sandbox had it.
func (r *Review) head(changes []Change) string {
	read := func(path string) (text []byte) {
		i := slices.IndexFunc(changes, func(c Change) bool { return c.abs == path })
		if i < 0 {
			return repo.ReadSmall(path)
		}
		_ = changes[i].layer.read(func(r io.Reader) (err error) { // a deleted file has no text
			text, err = io.ReadAll(io.LimitReader(r, patch.MaxText))
			return err
		})
		return text
	}
	own := filepath.Dir(r.indexPath())
	common := own
	if len(r.Trees) > 1 {
		common = r.Trees[1]
	}
	head := strings.TrimSpace(string(read(own + "/HEAD")))
	ref, symbolic := strings.CutPrefix(head, "ref: ")
	if !symbolic || !filepath.IsLocal(ref) {
		return head
	}
	if loose := read(filepath.Join(common, ref)); len(loose) > 0 {
		return strings.TrimSpace(string(loose))
	}
	for line := range strings.Lines(string(read(common + "/packed-refs"))) {
		if commit, ok := strings.CutSuffix(line, " "+ref+"\n"); ok {
			return commit
		}
	}
	return ""
}

func (r *Review) indexPath() string {
	return filepath.Join(repo.Resolve(filepath.Join(r.Project(), ".git")), "index")
}

// readIndex starts to read what the project's index stages, alongside the
// sandbox's start. By that, a git status on the host is told from a git add.
func (r *Review) readIndex() <-chan string {
	sum, path := make(chan string, 1), r.indexPath()
	go func() {
		defer close(sum)
		dir, err := os.OpenRoot(filepath.Dir(path) + "/.")
		if err != nil {
			return
		}
		defer dir.Close()
		if f, _, err := safefs.Open(dir, "index"); err == nil {
			defer f.Close()
			staged, _ := digest(f, true) // without it, any rewrite is a conflict
			sum <- staged
		}
	}()
	return sum
}
