package seed

import (
	"errors"
	"io/fs"
	"path"
	"reflect"
	"strings"
)

// baseDir, in the agent's directory, holds what the host had at the last seeding.
const baseDir = ".aisb-base"

// Document is a JSON or TOML file of the home, merged key by key.
type Document struct {
	// Name is relative to the agent's directory, or starts with ~/.
	Name string `json:"name"`
	// Host has the host's values.
	Host Object `json:"host"`
	Guarded
	// Comments says that it is JSON with comments.
	Comments bool `json:"comments,omitempty"`
	// Optional says that the file is not looked at until the host has something for it.
	Optional bool `json:"optional,omitempty"`
	// Logins says that it is the agent's file of logins.
	Logins bool `json:"logins,omitempty"`
}

func (d Document) forceOwn(merged, _ Object) []string {
	if d.Logins {
		d.forceLogins(merged)
	}
	return d.force(d.Name, merged, d.Host)
}

// document is a Document at work.
type document struct {
	Document
	// force resets the keys that a run must not set for later runs, and says what it undid.
	force func(merged, base Object) (notes []string)
}

// paths are a document's files. It and its base copy must change together: with
// only one of them new, the host's changes would look like the sandbox's. So
// both are written under other names, staged first, and then renamed in that
// order. A next with no staged beside it is therefore the true base.
type paths struct{ file, lock, staged, base, next string }

func (h *home) paths(name string) paths {
	file, base := path.Join(h.Dir, name), path.Join(h.Dir, baseDir, path.Base(name))
	if inHome, ok := strings.CutPrefix(name, "~/"); ok {
		file = inHome
	}
	return paths{file, file + ".lock", base + ".staged", base, base + ".next"}
}

// stored is a document as it was found. A missing or unusable one is nil.
type stored struct {
	Object
	obstacle error
}

func (h *home) load(name string, relaxed bool) (stored, error) {
	data, err := h.read(name)
	if isObstacle(err) {
		return stored{obstacle: err}, nil
	}
	if err != nil {
		return stored{}, ignore(err, fs.ErrNotExist)
	}
	o, err := parseFile(name, data, relaxed)
	if err != nil {
		err = obstacle("is broken (" + err.Error() + ")")
	}
	return stored{o, err}, nil
}

// outcome is a merge that has not been written.
type outcome struct {
	file, base stored
	merged     Object
	notes      []string
	// sealed are the keys from which the seal took what a run had set.
	sealed []string
}

func (h *home) merge(d document) (o outcome, err error) {
	p := h.paths(d.Name)
	if o.file, err = h.load(p.file, d.Comments); err != nil {
		return o, err
	}
	if o.base, err = h.load(p.base, false); err != nil {
		return o, err
	}
	o.merged = Merge(o.base.Object, d.Host, o.file.Object)
	if d.force != nil {
		o.notes = d.force(o.merged, o.base.Object)
	}
	o.sealed = h.seal.force(d.Sealed, o.merged, d.Host)
	return o, nil
}

// holds reports whether s needs no writing to be want. No file is as good as an
// empty one.
func (s stored) holds(want Object) bool {
	return s.obstacle == nil && (len(s.Object)+len(want) == 0 || reflect.DeepEqual(s.Object, want))
}

// update brings a document up to date, and returns it.
func (h *home) update(d document) (_ Object, err error) {
	// A pi that starts while its lock is held may ignore its settings, so the
	// lock is taken only if there is something to do.
	p := h.paths(d.Name)
	if d.Optional && len(d.Host) == 0 && !h.has(p.base) {
		return nil, nil
	}
	o, err := h.merge(d)
	if err != nil || o.file.holds(o.merged) && o.base.holds(d.Host) && !h.has(p.next) && !h.has(p.lock) {
		return o.merged, err
	}
	if err := h.mkdirAll(path.Dir(p.file)); err != nil {
		return nil, err
	}
	if err := h.lock(p.lock); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, h.remove(p.lock)) }()
	if err := h.resume(p); err != nil {
		return nil, err
	}
	if o, err = h.merge(d); err != nil {
		return nil, err
	}
	h.notes = append(h.notes, o.notes...)
	if err := h.saveSealed(p.file, o.sealed); err != nil {
		return nil, err
	}
	return o.merged, h.commit(p, o, d.Host)
}

// resume undoes or completes a commit that was interrupted.
func (h *home) resume(p paths) error {
	switch {
	case !h.has(p.next):
		return nil
	case h.has(p.staged):
		return h.remove(p.next)
	}
	if err := h.remove(p.base); err != nil {
		return err
	}
	return h.rename(p.next, p.base)
}

func (h *home) commit(p paths, o outcome, host Object) error {
	if err := errors.Join(h.setAsideIf(p.file, o.file.obstacle), h.setAsideIf(p.base, o.base.obstacle)); err != nil {
		return err
	}
	if o.file.holds(o.merged) {
		return h.replace(p.base, host.encodeFor(p.file), 0o600)
	}
	if err := h.create(p.staged, o.merged.encodeFor(p.file), 0o600); err != nil {
		return err
	}
	if err := h.create(p.next, host.encodeFor(p.file), 0o600); err != nil {
		return err
	}
	if err := h.rename(p.staged, p.file); err != nil {
		return err
	}
	return h.rename(p.next, p.base)
}

// setAsideIf sets name aside if there is a reason to.
func (h *home) setAsideIf(name string, why error) error {
	if why == nil {
		return nil
	}
	return h.setAside(name, why)
}

// replace writes one file so that no reader sees a part of it.
func (h *home) replace(name string, data []byte, mode uint32) error {
	staged := path.Join(h.Dir, baseDir, "staged")
	if err := h.create(staged, data, mode); err != nil {
		return err
	}
	return h.rename(staged, name)
}
