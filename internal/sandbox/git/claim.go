package git

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/repo"
)

// claimName is a file in the scratch directory of each run that writes a project.
const claimName = "git-1.json"

// claim says where a run writes, and which repositories there it cannot write itself.
type claim struct {
	Project string   `json:"project"`
	IDs     []string `json:"ids"`
}

// isUnchecked reports whether a repository appeared during another run that has not
// ended. That sandbox may have written its settings, so they must not cause files of the host to be shown.
func isUnchecked(c *repo.Context, r repo.Repository) bool {
	if files.Exists(c.OwnDir(r.ID)) { // an earlier run has asked this
		return false
	}
	scratch := filepath.Join(host.DataDir(), "scratch")
	runs, _ := os.ReadDir(scratch) // none yet is no error
	return slices.ContainsFunc(runs, func(run os.DirEntry) bool {
		other, err := files.ReadJSON[claim](filepath.Join(scratch, run.Name(), claimName))
		return err == nil && files.Within(r.Path, other.Project) && !slices.Contains(other.IDs, r.ID)
	})
}
