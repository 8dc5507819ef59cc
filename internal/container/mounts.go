package container

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// settleIn does what must follow the mounts and the hooks, but precede the command.
func (c *Container) settleIn(r Request, pid int) error {
	if c.unstage() {
		if err := c.save(); err != nil {
			return err
		}
	}
	if err := c.checkHomeMounts(pid); err != nil {
		return err
	}
	if r.Begin != nil {
		if err := r.Begin(pid); err != nil {
			return err
		}
	}
	if r.Guard != nil {
		if err := cmp.Or(r.Guard.Arm(pid), r.Guard.Save(c.dir.Name())); err != nil {
			return fmt.Errorf("guard the project: %w", err)
		}
	}
	return c.beginRecord(r, pid)
}

// unstage takes away the mounts that the container has copies of by now, and
// reports whether there were any.
func (c *Container) unstage() bool {
	staging := c.state.Staging
	for _, dir := range staging {
		files.Unmount(dir)
	}
	c.state.Staging = nil
	return len(staging) > 0
}

// checkHomeMounts makes sure that our mounts in the home are where we put them.
// libcontainer follows links, and whoever else has the home can make one at any
// moment.
func (c *Container) checkHomeMounts(pid int) error {
	points := c.Plan().HomeMountPoints()
	if len(points) == 0 {
		return nil
	}
	f, err := os.Open(fmt.Sprintf("/proc/%d/mountinfo", pid))
	if err != nil {
		return err
	}
	defer f.Close()
	mounts, err := mountinfo.GetMountsFromReader(f, mountinfo.PrefixFilter(spec.SandboxHome))
	if err != nil {
		return err
	}
	for _, point := range points {
		if !slices.ContainsFunc(mounts, func(m *mountinfo.Info) bool { return m.Mountpoint == point }) {
			return fmt.Errorf("the mount at %s was led elsewhere by a link\nhint: remove the link at or above ~%s from the home, and end whatever makes it",
				point, strings.TrimPrefix(point, spec.SandboxHome))
		}
	}
	return nil
}
