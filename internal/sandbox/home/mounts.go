package home

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"

	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// MountCheck makes sure that our mounts in a home are where we put them.
// libcontainer follows links, and whoever else has the home can make one at any moment.
type MountCheck struct {
	store.Base
	// Points are paths in the container.
	Points []string `json:"-"`
}

// Kind implements [store.Resource].
func (*MountCheck) Kind() string { return "home-mounts" }

// Attach implements [store.Resource].
func (c *MountCheck) Attach(_ context.Context, _ *store.Run, pid int) error {
	f, err := os.Open(fmt.Sprintf("/proc/%d/mountinfo", pid))
	if err != nil {
		return err
	}
	defer f.Close()
	mounts, err := mountinfo.GetMountsFromReader(f, mountinfo.PrefixFilter(spec.SandboxHome))
	if err != nil {
		return err
	}
	for _, point := range c.Points {
		if !slices.ContainsFunc(mounts, func(m *mountinfo.Info) bool { return m.Mountpoint == point }) {
			return fmt.Errorf("the mount at %s was led elsewhere by a link\n"+
				"hint: remove the link at or above ~%s from the home, and end whatever makes it",
				point, strings.TrimPrefix(point, spec.SandboxHome))
		}
	}
	return nil
}
