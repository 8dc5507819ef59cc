package launch

import (
	"os"

	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/image"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/layout"
)

// Pull gets the image of a resolved request, if it has one. The returned file
// keeps the image from being pruned; close it once the run has started.
func (r *Request) Pull(observe image.Observer) (hold *os.File, err error) {
	if r.Policy.Image == "" {
		return nil, nil
	}
	if hold, err = image.Hold(); err != nil {
		return nil, err
	}
	if err := r.fetch(layout.Owners(r.Policy, r.Host), observe); err != nil {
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
