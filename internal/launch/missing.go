package launch

import (
	"path/filepath"
	"slices"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
)

// named is the record of the warnings that a project's user has had.
type named struct {
	Version  int      `json:"version"`
	Warnings []string `json:"warnings"`
}

// nameMissing names what the programs on PATH lacked, if a run may have failed for that. The status
// of an agent or a shell does not tell how its commands fared, so after one each is named once.
func (c *Container) nameMissing(status int) {
	const firstSignal = 129
	switch plan := c.Plan(); {
	case c.missing == nil:
	case status != 0 && status != store.StatusTimedOut && status < firstSignal:
		for _, warning := range c.missing() {
			c.Run.Warn(warning)
		}
	case c.Run.HasProject && (plan.Policy.Agent != "" || plan.Spec.Process.Terminal):
		c.warnOnce(c.missing())
	}
}

func (c *Container) warnOnce(warnings []string) {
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
