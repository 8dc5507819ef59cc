package image

import (
	"io"
	"sync/atomic"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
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

// follow returns layer, counted as it is downloaded.
func (p *Progress) follow(layer v1.Layer) v1.Layer {
	if !p.Remote {
		return layer
	}
	size, _ := layer.Size() // the manifest has it
	p.Total.Add(size)
	followed, _ := partial.CompressedToLayer(counted{layer, p}) // it cannot fail
	return followed
}

type counted struct {
	partial.CompressedLayer
	progress *Progress
}

func (c counted) Compressed() (io.ReadCloser, error) {
	stream, err := c.CompressedLayer.Compressed()
	return readCloser{io.TeeReader(stream, c), stream}, err
}

func (c counted) Write(data []byte) (int, error) {
	c.progress.Done.Add(int64(len(data)))
	return len(data), nil
}
