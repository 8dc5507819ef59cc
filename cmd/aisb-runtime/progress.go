package main

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/docker/go-units"
	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/image"
)

// showProgress names an image that is being fetched, and on a terminal draws a bar for its download.
func showProgress(p *image.Progress) (stop func()) {
	if !p.Remote {
		logrus.Infof("unpacking %s", p.Name)
		return func() {}
	}
	logrus.Infof("pulling %s", p.Name)
	stopped := make(chan struct{})
	var drawing sync.WaitGroup
	if term.IsTerminal(unix.Stderr) {
		drawing.Go(func() { drawBar(p, stopped) })
	}
	return func() {
		close(stopped)
		drawing.Wait()
	}
}

func drawBar(p *image.Progress, stopped <-chan struct{}) {
	const width = 30
	for last := false; !last; {
		select {
		case <-stopped:
			last = true
		case <-time.After(100 * time.Millisecond):
		}
		done, total := p.Done.Load(), p.Total.Load()
		bar := strings.Repeat("=", int(min(width*done/max(total, 1), width)))
		fmt.Fprintf(os.Stderr, "\r[%-*s] %9s of %-9s",
			width, bar, units.BytesSize(float64(done)), units.BytesSize(float64(total)))
	}
	fmt.Fprintln(os.Stderr)
}
