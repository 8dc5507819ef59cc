package launch

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/container"
	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/confine"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/monitor"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/reexec"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// carried is what an ordinary user's sandbox takes along when its process starts over.
type carried struct {
	Name    string
	Sources sources
	// Monitor is the descriptor of the socket to one that has been started, or 0.
	Monitor int
	// Warnings are from cleaning up after other runs.
	Warnings []string
}

// unshare starts the process over in a user and a mount namespace. There it can mount an image's
// layers, and libcontainer seals the binary with an overlay, where it would otherwise copy it.
//
// In there, other users' files look like nobody's, and subordinate ids can no longer be mapped.
// So what needs either is done first. Nor can a file be given another of the user's groups, so in
// a directory that has one, unshare does nothing unless there is an image.
func (r *Request) unshare() error {
	image, err := r.all.Image(r.Host)
	if err != nil || image == "" && host.HasOtherGroup(".") {
		return err
	}
	c := carried{Name: r.Name, Sources: r.sources}
	warn := func(text string) { c.Warnings = append(c.Warnings, text) }
	if err := prepareStore(container.Store{Root: r.Root}, r.Name, warn); err != nil {
		return err
	}
	var first spec.User
	if image != "" {
		first, _ = host.Subordinates() // the plan says what their lack means
	} else if c.Monitor, err = monitor.BootAhead(r.Name); err != nil { // it cleans up after runs that had such ids
		return err
	}
	packed, err := reexec.Pack(c)
	if err != nil {
		return err
	}
	defer packed.Close()
	return confine.UnshareCarrying(0, first, packed)
}

// resume takes up what unshare has carried over, and returns its warnings.
func (r *Request) resume(packed *os.File) (warnings []string, err error) {
	defer packed.Close()
	c, err := reexec.Unpack[carried](packed)
	if err != nil {
		return nil, err
	}
	r.Name, r.sources, r.unshared = c.Name, c.Sources, true
	if c.Monitor == 0 {
		return c.Warnings, nil
	}
	r.monitor = monitor.Inherit(c.Monitor)
	// Without an image, files are to be read with no more than the user's rights.
	return c.Warnings, confine.Keep(1 << unix.CAP_SYS_ADMIN)
}
