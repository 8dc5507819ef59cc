package seed

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Seal keeps what a run adds to a home from outweighing the host's guards in later runs.
// While the host has no guard, it does nothing.
type Seal struct {
	// Names, in the agent's directory, hold nothing but the seed's files.
	Names []string `json:"names,omitempty"`
	// HasGuard says that the host has a guard. So it does if some of its Code handles one of Events,
	// which is looked into only once a run has added something.
	HasGuard bool     `json:"hasGuard,omitempty"`
	Code     []string `json:"code,omitempty"`
	Events   []string `json:"events,omitempty"`
}

func (s Seal) applies() bool {
	found := make(chan bool)
	go func() { // this thread may have become the container's user
		found <- s.HasGuard || slices.ContainsFunc(s.Code, func(path string) bool { return mentions(path, s.Events...) })
	}()
	return <-found
}

// seal completes the seal, once the documents and files are known.
func (l *loader) seal() {
	s := &l.Seal
	s.Names, s.Events = slices.Concat(l.Guards, l.Overrides), l.GuardEvents
	for _, name := range l.Extensions {
		s.Code = append(s.Code, filepath.Join(l.dir, name))
	}
	s.Code = append(s.Code, linksIn(l.dir, l.Extensions)...) // which the search of their directory does not follow
	for _, d := range l.Seed.Documents {
		s.HasGuard = s.HasGuard || d.hasGuard(d.Host)
	}
	s.HasGuard = s.HasGuard || slices.ContainsFunc(l.Files, func(f File) bool {
		top := firstSegment(f.Name)
		isPolicy := !slices.Contains(l.Extensions, top) || strings.Contains(f.Name, "/policies/")
		return slices.Contains(l.Guards, top) && isPolicy && !l.isHookScript(f.Name)
	})
	for i, f := range l.Files {
		l.Files[i].Sealed = slices.Contains(l.Overrides, firstSegment(f.Name))
	}
}

// force gives some keys of a merged document the host's values, and returns those that had others.
func (s Seal) force(sealed []string, merged, host Object) (changed []string) {
	for _, key := range sealed {
		if forcePath(overlay(Object{}, merged), host, key, false) && s.applies() {
			forcePath(merged, host, key, false)
			changed = append(changed, key)
		}
	}
	return changed
}

// asidePath returns where no agent looks for a file of the agent's directory, and makes room there.
func (h *home) asidePath(name string) (string, error) {
	if h.aside == "" {
		h.aside = path.Join(h.Dir, "added.aside-"+strings.ToLower(rand.Text()[:6]))
	}
	to := path.Join(h.aside, name)
	return to, h.mkdirAll(path.Dir(to))
}

// saveSealed keeps a copy of a document that is about to lose what a run set at some keys.
func (h *home) saveSealed(file string, sealed []string) error {
	if len(sealed) == 0 {
		return nil
	}
	data, err := h.read(file)
	if err != nil {
		return err
	}
	name := path.Base(file)
	to, err := h.asidePath(name)
	if err != nil {
		return err
	}
	h.note("a run set %s in %s, which could outweigh a guard of the host's: that is undone, and the old file is in ~/%s"+
		keepHint, strings.Join(sealed, ", "), name, h.aside)
	return h.create(to, data, 0o600)
}

const keepHint = "\nhint: to keep it in force, do the same on the host"

// moveSealed moves aside a file of the agent's directory that a run has added or changed.
func (h *home) moveSealed(name, verb string) error {
	to, err := h.asidePath(name)
	if err != nil {
		return err
	}
	h.note("a run %s %s, which could outweigh a guard of the host's: it was moved to ~/%s"+keepHint,
		verb, quoteUntrusted(name), h.aside)
	return ignore(h.rename(path.Join(h.Dir, name), to), fs.ErrNotExist)
}

// setAdditionsAside moves what runs have added under the sealed names to where no agent looks.
func (h *home) setAdditionsAside(files []File) error {
	// isDir has the seed's files, and the directories that lead to them.
	isDir := map[string]bool{}
	for _, f := range files {
		if !slices.Contains(h.seal.Names, firstSegment(f.Name)) {
			continue
		}
		isDir[f.Name] = false
		for dir := path.Dir(f.Name); dir != "."; dir = path.Dir(dir) {
			isDir[dir] = true
		}
	}
	added, err := h.additions(h.seal.Names, isDir)
	if err != nil || len(added) == 0 || !h.seal.applies() {
		return err
	}
	for _, name := range added {
		if path.Base(path.Dir(name)) == bytecodeDir && path.Ext(name) == ".pyc" {
			err = h.remove(path.Join(h.Dir, name))
		} else {
			err = h.moveSealed(name, "added")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// bytecodeDir is where Python leaves what it would run in place of a hook's source, and can make again.
const bytecodeDir = "__pycache__"

// additions returns what is at or below some names and is not the seed's, except logs.
func (h *home) additions(names []string, isDir map[string]bool) (added []string, err error) {
	for _, name := range names {
		wantsDir, isSeeded := isDir[name]
		if isSeeded && !wantsDir {
			continue
		}
		info, err := h.lstat(path.Join(h.Dir, name))
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return nil, err
		case info.Mode().IsRegular() && slices.Contains([]string{".log", ".jsonl"}, path.Ext(name)):
		case info.IsDir() && (isSeeded || !strings.Contains(name, "/") || isLeftByHooks(name)):
			below, err := h.list(name)
			if err == nil {
				below, err = h.additions(below, isDir)
			}
			if err != nil {
				return nil, err
			}
			added = append(added, below...)
		default:
			added = append(added, name)
		}
	}
	return added, nil
}

// isLeftByHooks reports whether a directory is one that hooks make as they work. One within another is not.
func isLeftByHooks(name string) bool {
	own := []string{bytecodeDir, "logs"}
	return slices.Contains(own, path.Base(name)) && !slices.Contains(own, path.Base(path.Dir(name)))
}

// list returns the names of what a directory in the agent's holds.
func (h *home) list(dir string) ([]string, error) {
	f, err := h.open(path.Join(h.Dir, dir), unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	names, err := f.Readdirnames(maxFiles + 1)
	if len(names) > maxFiles {
		return nil, fmt.Errorf("%s has more than %d entries\nhint: remove them in a sandbox with --no-bridge",
			h.containerPath(f.Name()), maxFiles)
	}
	for i, name := range names {
		names[i] = path.Join(dir, name)
	}
	slices.Sort(names)
	return names, ignore(err, io.EOF)
}
