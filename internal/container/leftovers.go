package container

import (
	"github.com/opencontainers/runc/libcontainer"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/proc/monitor"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// Leftover is a container that is of no more use.
type Leftover struct{ ID, Why string }

// Leftovers lists the store's containers that only await a delete.
func (s Store) Leftovers() (left []Leftover) {
	ids, _ := s.ids() // what cannot be listed cannot be deleted either
	for _, id := range ids {
		if c, err := s.open(id); err == nil {
			if why := c.whyLeft(); why != "" {
				left = append(left, Leftover{id, why})
			}
			c.Close()
		}
	}
	return left
}

func (c *Container) whyLeft() string {
	switch {
	case files.Flock(c.dir, unix.LOCK_SH|unix.LOCK_NB) != nil: // someone is at it
		return ""
	case monitor.IsOrphan(c.path(ownerName)):
		return "has lost its caller"
	case files.Exists(c.path(ownerName)), !files.Exists(c.path(stateName)) && !c.isBare():
		return "" // it has a caller, or is another runtime's
	case c.load() != nil || !monitor.WasStarted(c.dir.Name()):
		return "was left half made"
	}
	switch status, _ := c.inner.Status(); {
	case status == libcontainer.Stopped && c.Plan().Door != spec.DoorEngine:
		return "has stopped"
	case status != libcontainer.Stopped && !monitor.IsThere(c.dir.Name()):
		return "has lost its monitor"
	}
	return ""
}
