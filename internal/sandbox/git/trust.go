package git

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitconfig"
)

// safeByLink returns a safe.directory for each work tree that the user lists by way of a
// link, which a sandbox lacks. Only newer gits follow such a link, so the host's is asked.
func (p *Project) safeByLink() (settings gitconfig.Settings) {
	for _, s := range p.global.Settings {
		if s.Key != gitconfig.SafeDirectory || !filepath.IsAbs(s.Value) && !strings.HasPrefix(s.Value, "~/") {
			continue
		}
		listed, isPrefix := strings.CutSuffix(gitconfig.Expand(s.Value, p.Context.Home, "/"), "/*")
		target := files.Real(listed)
		if target == listed {
			continue
		}
		for _, dotGit := range p.Found.DotGits {
			dir := filepath.Dir(dotGit)
			if (dir == target || isPrefix && files.Within(dir, target)) && p.hostAccepts(dir) {
				settings = append(settings, gitconfig.Setting{Key: gitconfig.SafeDirectory, Value: dir})
			}
		}
	}
	return settings
}

func (p *Project) hostAccepts(workTree string) bool {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second) // a run may have left a FIFO
	defer cancel()
	git := exec.CommandContext(ctx, p.Context.Program, "-C", workTree, "rev-parse", "--git-dir")
	git.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "GIT_DIR=") })
	return git.Run() == nil
}
