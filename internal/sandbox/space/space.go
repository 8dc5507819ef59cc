// Package space notices when a run fills one of its temporary file systems. The program's
// own error seldom says which limit it met, and the program often cleans up before it exits.
package space

import (
	"context"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// The kernel signals no full tmpfs, so it is polled: seldom while nothing grows, and otherwise
// so often that a writer at the speed of memory would not fill it between two looks.
const (
	slowest, fastest = 250 * time.Millisecond, 2 * time.Millisecond
	bytesPerSecond   = 8 << 30
)

// Watcher is the resource that watches the file systems that tmp-size bounds.
type Watcher struct {
	store.Base
	// Paths are in the container. Those that turn out to have another size are passed over.
	Paths []string  `json:"paths"`
	Size  spec.Size `json:"size"`
}

// Plan returns the watcher for a container.
func Plan(p *spec.Plan) *Watcher {
	w := &Watcher{Size: p.Limits.TmpSize}
	for _, m := range p.Spec.Mounts {
		if m.Type == "tmpfs" && m.Destination != "/dev" && m.Destination != spec.TempWorkspace {
			w.Paths = append(w.Paths, m.Destination)
		}
	}
	return w
}

// Kind implements [store.Resource].
func (*Watcher) Kind() string { return "space" }

// Attach opens the file systems, so that they can still be asked when the container is gone.
func (w *Watcher) Attach(_ context.Context, r *store.Run, pid int) error {
	root, err := os.OpenFile(fmt.Sprintf("/proc/%d/root", pid), unix.O_PATH, 0)
	if err != nil {
		return nil //nolint:nilerr // the limit holds without its hint
	}
	defer root.Close()
	how := &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT}
	for _, path := range w.Paths {
		if fd, err := unix.Openat2(int(root.Fd()), path, how); err == nil {
			r.Pass(w.Kind()+path, os.NewFile(uintptr(fd), path))
		}
	}
	return nil
}

// Watch implements [store.Watcher].
func (w *Watcher) Watch(ctx context.Context, r *store.Run, _ int) error {
	gauges := map[string]*gauge{}
	for _, path := range w.Paths {
		if f := r.Take(w.Kind() + path); f != nil {
			defer f.Close()
			gauges[path] = &gauge{file: f}
		}
	}
	for pause, last := fastest, false; len(gauges) > 0 && !last; {
		select {
		case <-ctx.Done():
			last = true
		case <-time.After(pause):
		}
		pause = min(pause*2, slowest)
		for path, g := range gauges {
			size, free, grew := g.read()
			switch {
			case size < w.Size || size >= w.Size+spec.Size(os.Getpagesize()):
				delete(gauges, path)
			case free <= size/nearlyFull:
				r.Note(fmt.Sprintf("%s was full, or nearly, at its limit of %s\n"+
					"hint: raise it with --tmp-size; its files count towards --memory too", path, w.Size))
				delete(gauges, path)
			case grew:
				pause = min(pause, max(time.Duration(float64(free)/bytesPerSecond*float64(time.Second)), fastest))
			}
		}
	}
	return nil
}

// nearlyFull is the part of a file system that may be free when it counts as full.
// The moment at which none is may be too short to see.
const nearlyFull = 20

type gauge struct {
	file *os.File
	used spec.Size
}

// read returns a size of zero if the file system cannot be asked.
func (g *gauge) read() (size, free spec.Size, grew bool) {
	var stat unix.Statfs_t
	if unix.Fstatfs(int(g.file.Fd()), &stat) != nil {
		return 0, 0, false
	}
	size, free = spec.Size(stat.Blocks)*spec.Size(stat.Bsize), spec.Size(stat.Bavail)*spec.Size(stat.Bsize)
	grew, g.used = size-free > g.used, size-free
	return size, free, grew
}
