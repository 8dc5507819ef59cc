package review

import (
	"errors"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
)

// The layer does not tell a new file from one that was saved over the host's. Where no checkpoint does
// either, a list of the project's names shows whether the host had one, and has deleted it since.

const (
	namesFile = "names"
	// maxNames bounds what the list adds to a start.
	maxNames = 20_000
)

// names has the paths that the host had when a run began. The key "DIR/" says that DIR was listed in full.
type names map[string]bool

// listNames writes the list, upper directories first, and closes the channel when it is done.
// What it misses can only make more conflicts.
func listNames(project, to string) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		var list []byte
		for queue, left := []string{"."}, maxNames; len(queue) > 0 && left > 0; queue = queue[1:] {
			entries, isWhole := readUpTo(filepath.Join(project, queue[0]), left)
			left -= len(entries)
			for _, entry := range entries {
				name := path.Join(queue[0], entry.Name())
				list = append(append(list, name...), 0)
				if entry.IsDir() && entry.Name() != ".git" {
					queue = append(queue, name)
				}
			}
			if isWhole {
				list = append(append(list, queue[0]...), '/', 0)
			}
		}
		if os.WriteFile(to, list, 0o600) != nil {
			_ = os.Remove(to) // a name that is cut short could pass for a whole directory
		}
	}()
	return done
}

func readUpTo(dir string, most int) (entries []os.DirEntry, isWhole bool) {
	f, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, false
	}
	defer f.Close()
	entries, err = f.ReadDir(most)
	return entries, (err == nil || errors.Is(err, io.EOF)) && len(entries) < most
}

func (r *Review) awaitNames() {
	if r.listed != nil {
		<-r.listed
	}
}

func (r *Review) readNames() names {
	list, _ := os.ReadFile(r.path(namesFile)) // there may be none
	all := names{}
	for name := range strings.SplitSeq(string(list), "\x00") {
		all[name] = true
	}
	return all
}

// before returns the base of a path that the layer has and the host has not.
func (n names) before(it *item, since int64) state {
	name := it.host.path
	if n[name+"/"] && it.layer.Kind == Directory {
		return it.layer.state // a conflict only if a change lies in it
	}
	if n[name] {
		return state{Kind: unknown}
	}
	for ; name != "." && !n[name]; name = path.Dir(name) {
		if n[path.Dir(name)+"/"] {
			return state{}
		}
	}
	if it.moved || changedAbove(it.host, since) {
		return state{Kind: unknown}
	}
	return state{}
}

// changedAbove reports whether the nearest directory that the host has above f may have lost an entry.
func changedAbove(f *file, since int64) bool {
	for dir := path.Dir(f.path); ; dir = path.Dir(dir) {
		info, err := f.root.Lstat(dir)
		if err == nil || dir == "." {
			return err != nil || safefs.Changed(info) >= since
		}
	}
}
