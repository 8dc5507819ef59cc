package image

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/docker/go-units"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// progress is a bar on standard error, for a download that a terminal watches.
type progress struct {
	done, total atomic.Int64
	stopped     chan struct{}
	drawing     sync.WaitGroup
}

func startProgress(s source) *progress {
	if s.remote == nil {
		logrus.Infof("unpacking %s", s.name)
		return &progress{}
	}
	logrus.Infof("pulling %s", s.name)
	p := &progress{}
	if term.IsTerminal(unix.Stderr) {
		p.stopped = make(chan struct{})
		p.drawing.Go(p.draw)
	}
	return p
}

func (p *progress) draw() {
	const width = 30
	for last := false; !last; {
		select {
		case <-p.stopped:
			last = true
		case <-time.After(100 * time.Millisecond):
		}
		done, total := p.done.Load(), p.total.Load()
		filled := int(min(width*done/max(total, 1), width))
		fmt.Fprintf(os.Stderr, "\r[%-*s] %9s of %-9s", width, strings.Repeat("=", filled), units.BytesSize(float64(done)), units.BytesSize(float64(total)))
	}
	fmt.Fprintln(os.Stderr)
}

func (p *progress) stop() {
	if p.stopped != nil {
		close(p.stopped)
		p.drawing.Wait()
	}
}

// follow returns layer, counted as it is downloaded.
func (p *progress) follow(layer v1.Layer) v1.Layer {
	if p.stopped == nil {
		return layer
	}
	size, _ := layer.Size() // the manifest has it
	p.total.Add(size)
	followed, _ := partial.CompressedToLayer(counted{layer, p}) // it cannot fail
	return followed
}

func (p *progress) Write(data []byte) (int, error) {
	p.done.Add(int64(len(data)))
	return len(data), nil
}

type counted struct {
	partial.CompressedLayer
	progress *progress
}

func (c counted) Compressed() (io.ReadCloser, error) {
	stream, err := c.CompressedLayer.Compressed()
	return readCloser{io.TeeReader(stream, c.progress), stream}, err
}
