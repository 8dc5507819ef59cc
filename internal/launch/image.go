package launch

import (
	"os"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/confine"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/reexec"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/image"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/layout"
)

// Pull gets the image of a resolved request, if it has one. The returned file
// keeps the image from being pruned; close it once the run has started.
//
// An ordinary user can mount layers only in namespaces of their own. So for them
// Pull starts the process over, with the policy files that it has read.
func (r *Request) Pull(observe image.Observer) (hold *os.File, err error) {
	if r.Policy.Image == "" {
		return nil, nil
	}
	owners := layout.Owners(r.Policy, r.Host)
	if r.Host.User.UID != 0 {
		carried, err := reexec.Pack(r.sources)
		if err != nil {
			return nil, err
		}
		defer carried.Close()
		first, _ := host.Subordinates() // the plan says what their lack means
		if err := confine.OwnCarrying(0, first, carried); err != nil {
			return nil, err
		}
	}
	if hold, err = image.Hold(); err != nil {
		return nil, err
	}
	if err := r.fetch(owners, observe); err != nil {
		hold.Close()
		return nil, err
	}
	return hold, nil
}

func (r *Request) fetch(owners image.Owners, observe image.Observer) error {
	img, cached, err := image.Cached(r.Policy.Image, owners)
	if err == nil && !cached {
		// Nothing is fetched for a sandbox that would be refused.
		trial := *r
		trial.DryRun = true
		if _, err = NewPlan(trial); err == nil {
			img, err = image.Fetch(r.Policy, owners, observe)
		}
	}
	r.image = &img
	return err
}

// findImage returns the image that was pulled, or else what the store has of it.
func (r *Request) findImage() (image.Image, error) {
	if r.image != nil {
		return *r.image, nil
	}
	img, _, err := image.Cached(r.Policy.Image, layout.Owners(r.Policy, r.Host))
	return img, err
}
