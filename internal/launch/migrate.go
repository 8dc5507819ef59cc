package launch

import (
	"errors"
	"io/fs"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/proc/gate"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/guard"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/record"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/rootfs"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/workspace/temp"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// A run of state version 1 has no journal. Its state is never converted on disk,
// since its own monitor may still read that. Its resources are inferred instead.

// stateV1 is what only version 1 stored.
type stateV1 struct {
	// Lease stands for the network namespace.
	Lease string `json:"lease,omitempty"`
	// Staging are mounts on the host that were yet to be taken away.
	Staging []string `json:"staging,omitempty"`
}

// endV1 is [Container.end] for version 1.
func (c *Container) endV1(o store.Outcome) error {
	plan := c.Plan()
	if c.state.Lease != "" {
		ns, _ := spec.Namespace(plan.Spec, specs.NetworkNamespace)
		network := gate.Network{Shared: plan.Network.Shared, Netns: ns.Path}
		if err := network.Leave(c.Run.Root, c.state.Lease); err != nil {
			return err
		}
	}
	for _, dir := range c.state.Staging {
		files.Unmount(dir)
	}
	lock, err := files.Lock(c.Run.Scratch(), unix.LOCK_EX) // which a foreground caller holds
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	defer lock.Close()
	guard.FinishV1(c.Run)
	resources := scratchResources()
	if plan.Door == spec.DoorSandbox {
		resources = append(resources, &rootfs.Root{Dir: plan.Spec.Root.Path})
	}
	c.Run.Assume(resources...)
	return c.Run.End(o)
}

// scratchResources are those that can be released from the scratch directory alone.
func scratchResources() []store.Resource {
	return []store.Resource{&store.Scratch{}, &temp.Workspace{}, &record.Recorder{}}
}

// collectScratch ends a run that has no container and no journal: one of version
// 1, or one whose journal had not reached the disk when the power failed.
func collectScratch(run *store.Run, o store.Outcome) error {
	lock, err := files.Lock(run.Scratch(), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, fs.ErrNotExist) { // another process has just ended it
		return nil
	} else if err != nil {
		return err
	}
	defer lock.Close()
	run.Assume(scratchResources()...)
	return run.End(o)
}
