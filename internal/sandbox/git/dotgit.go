package git

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitconfig"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
)

// maxDotGit is room for the longest path.
const maxDotGit = 8 << 10

// DotGit is a submodule's .git file. Git rewrites it whenever it checks out the submodule
// with its superproject, so a sandbox has a copy where a read-only file would fail that.
type DotGit struct {
	Path string `json:"path"`
	Text string `json:"text"`
}

// DotGitCopy returns where a run has its copy of the nth such file.
func DotGitCopy(r *store.Run, n int) string {
	return filepath.Join(workDir(r), ownFiles, "dot-git-"+strconv.Itoa(n))
}

// noteDotGit passes over a link, which stays read-only with its target.
func (p *Project) noteDotGit(file string) {
	root, err := os.OpenRoot(p.Context.Project)
	if err != nil {
		return
	}
	defer root.Close()
	text, err := safefs.ReadFile(root, strings.TrimPrefix(file, p.Context.Project+"/"), maxDotGit)
	if d := (DotGit{file, string(text)}); err == nil && files.Real(file) == file && d.target() != "" {
		p.DotGits = append(p.DotGits, d)
	}
}

// target returns the git directory that the text names, or "".
func (d DotGit) target() string {
	dir, ok := strings.CutPrefix(strings.TrimRight(d.Text, "\r\n"), "gitdir: ")
	if !ok {
		return ""
	}
	return files.Real(gitconfig.Expand(dir, "~", filepath.Dir(d.Path)))
}

// changedDotGits returns a notice for each copy that no longer leads where the host's file did.
func (res *Resource) changedDotGits(r *store.Run) (notices []string) {
	for n, d := range res.DotGits {
		text, err := files.ReadAtMost(DotGitCopy(r, n), maxDotGit)
		if !safefs.IsAbsent(err) && (DotGit{d.Path, string(text)}).target() != d.target() {
			notices = append(notices, fmt.Sprintf("the sandbox changed its copy of %s, and the host's is as it was\n"+
				"hint: move or remove a submodule on the host", strings.TrimPrefix(d.Path, res.Job.Context.Project+"/")))
		}
	}
	return notices
}
