package image

import (
	"sync/atomic"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// Progress says how far a fetch has come.
type Progress struct {
	Name string
	// Remote says that the image is downloaded. Only then are its bytes counted.
	Remote      bool
	Done, Total atomic.Int64
}

// Observer is told when a fetch begins, and returns what to call when it ends.
type Observer func(*Progress) (stop func())

func (p *Progress) expect(layer v1.Layer) {
	if p.Remote {
		size, _ := layer.Size() // the manifest has it
		p.Total.Add(size)
	}
}

// counter is a writer that only adds to a Progress.
type counter struct{ *Progress }

func (c counter) Write(data []byte) (int, error) {
	c.Done.Add(int64(len(data)))
	return len(data), nil
}
