package launch

import (
	"path/filepath"
	"slices"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git"
)

// named is the record of the warnings that a project's user has had.
type named struct {
	Version  int      `json:"version"`
	Warnings []string `json:"warnings"`
}

// nameMissing names what the sandbox lacked, once for a project. The needs of the programs on PATH are looked
// for only if a run may have failed for them. The status of an agent or a shell does not tell how its commands fared.
func (c *Container) nameMissing(status int) {
	plan := c.Plan()
	if c.missing == nil || !c.Run.HasProject {
		return
	}
	warnings := c.missing(status != 0 || plan.Policy.Agent != "" || plan.Spec.Process.Terminal)
	if len(warnings) == 0 {
		return
	}
	file := filepath.Join(git.Store(c.Run.Project), "programs.json")
	told, _ := files.ReadJSON[named](file) // or else they are named again
	fresh := slices.DeleteFunc(warnings, func(warning string) bool { return slices.Contains(told.Warnings, warning) })
	if len(fresh) == 0 {
		return
	}
	for _, warning := range fresh {
		c.Run.Warn(warning)
	}
	_ = files.WriteJSON(file, named{1, append(told.Warnings, fresh...)}) // see above
}
