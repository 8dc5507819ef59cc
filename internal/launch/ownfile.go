package launch

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// ownsFile reports whether a new sandbox is sure to be able to read and write a file of the caller's.
func (c *Container) ownsFile(path string) bool {
	plan, project := c.Plan(), c.Run.Project
	switch p := plan.Policy; {
	case !c.Run.HasProject, !files.Within(path, project), p.Review, p.ReadOnly:
		return false
	case len(p.Masks) > 0: // one that matches a link hides its target, which may have any name
		return false
	case os.Geteuid() == 0, spec.IDsOf(plan.Spec).Many(): // its user could not open the file again as /dev/stdout
		return false
	}
	for dir := filepath.Dir(path); dir != "/"; dir = filepath.Dir(dir) {
		if files.Exists(dir + "/HEAD") { // a git directory may have any name too
			return false
		}
	}
	return !slices.ContainsFunc(plan.Spec.Mounts, func(m specs.Mount) bool {
		return files.Within(path, m.Destination) && files.Within(m.Destination, project) &&
			(m.Source != m.Destination || slices.Contains(m.Options, "ro") || slices.Contains(m.Options, "rro"))
	})
}
