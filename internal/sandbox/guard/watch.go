package guard

import (
	"encoding/binary"
	"os"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// maxWatches leaves most of a user's watches to the user's other programs.
const maxWatches = 1024

// watcher says when a watched name changes. A nil one watches nothing.
type watcher struct {
	file    *os.File
	fd      int
	changed chan struct{}

	mu sync.Mutex
	// patterns has the names that matter in each directory.
	patterns map[int][]string
}

// newWatcher returns nil if the user has no inotify instance left.
func newWatcher() *watcher {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil
	}
	w := &watcher{
		file: os.NewFile(uintptr(fd), "inotify"), fd: fd, changed: make(chan struct{}, 1),
		patterns: map[int][]string{},
	}
	go w.read()
	return w
}

// add watches some names in a directory, or with none all of them.
func (w *watcher) add(dir string, patterns ...string) {
	if w == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.patterns) >= maxWatches {
		return
	}
	const events = unix.IN_CREATE | unix.IN_MODIFY | unix.IN_CLOSE_WRITE | unix.IN_ATTRIB | unix.IN_MOVE | unix.IN_DELETE
	id, err := unix.InotifyAddWatch(w.fd, dir, events|unix.IN_ONLYDIR|unix.IN_DONT_FOLLOW)
	if err != nil {
		return // the regular rounds cover it
	}
	if len(patterns) == 0 {
		patterns = []string{"*"}
	}
	for _, pattern := range patterns {
		if !slices.Contains(w.patterns[id], pattern) {
			w.patterns[id] = append(w.patterns[id], pattern)
		}
	}
}

func (w *watcher) read() {
	buf := make([]byte, 16<<10)
	for {
		n, err := w.file.Read(buf)
		if err != nil {
			return
		}
		for events := buf[:n]; len(events) > 0; {
			id, mask := int32(binary.NativeEndian.Uint32(events)), binary.NativeEndian.Uint32(events[4:])
			end := unix.SizeofInotifyEvent + int(binary.NativeEndian.Uint32(events[12:]))
			if w.matters(int(id), mask, strings.TrimRight(string(events[unix.SizeofInotifyEvent:end]), "\x00")) {
				select {
				case w.changed <- struct{}{}:
				default:
				}
			}
			events = events[end:]
		}
	}
}

func (w *watcher) matters(id int, mask uint32, name string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if mask&unix.IN_IGNORED != 0 {
		delete(w.patterns, id)
	}
	return name == "" || slices.ContainsFunc(w.patterns[id], func(pattern string) bool {
		return matches(pattern, name)
	})
}
