// Package seed carries the user's configuration of an agent into a
// container's home, again on every run.
//
// [Pi.Load] or [Agent.Load] reads the host's files and takes the keys out of them. [Seed.Plant]
// merges the result into the home of a container that is being created, as an
// OCI pre-start hook does. The home belongs to the adversary: nothing in it is
// followed, waited for without end, or read without a bound.
package seed

import (
	"io/fs"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"
)

// pi's documents.
const (
	settingsFile    = "settings.json"
	modelsFile      = "models.json"
	keybindingsFile = "keybindings.json"
	authFile        = "auth.json"
)

// Seed is what goes into a home. It holds no key.
type Seed struct {
	Settings    Object `json:"settings"`
	Models      Object `json:"models"`
	Keybindings Object `json:"keybindings"`
	Files       []File `json:"files,omitempty"`
	// Thinking is the level that is forced, if any.
	Thinking string `json:"thinking,omitempty"`

	// Guarded is for pi's settings.
	Guarded Guarded `json:"guarded,omitzero"`

	// NotPi says that pi's documents, which are those above, are not seeded.
	NotPi     bool       `json:"notPi,omitempty"`
	Documents []Document `json:"documents,omitempty"`
	// Copied has the names at the top of the directory that Files may have, unless they are pi's.
	Copied []string `json:"copied,omitempty"`
	Seal   Seal     `json:"seal,omitzero"`
	// LeftOut says what could not be bridged. Each is said once for a home.
	LeftOut []string `json:"leftOut,omitempty"`
}

func (s *Seed) copied() []string {
	if s.NotPi {
		return s.Copied
	}
	return PiAgent().names()
}

func (s *Seed) documents() (documents []document) {
	if !s.NotPi {
		documents = []document{
			{Document{Name: settingsFile, Host: s.Settings, Guarded: s.Guarded}, s.forceSettings},
			{Document{Name: modelsFile, Host: s.Models, Comments: true}, s.forceModels},
			{Document{Name: keybindingsFile, Host: s.Keybindings}, nil},
		}
	}
	for _, d := range s.Documents {
		documents = append(documents, document{d, d.forceOwn})
	}
	return documents
}

// Names returns what the seed supplies, by its name at the top of the agent's directory.
func (s *Seed) Names() (names []string) {
	for _, d := range s.documents() {
		if len(d.Host) > 0 {
			names = append(names, d.Name)
		}
	}
	for _, f := range s.Files {
		names = append(names, firstSegment(f.Name))
	}
	return slices.Compact(names)
}

// PlantAt seeds the home at p.Source as the calling user, and returns warnings.
func (s *Seed) PlantAt(p Place) (notes []string, err error) {
	h, err := openSource(p)
	if err != nil {
		return nil, err
	}
	defer h.root.Close()
	err = h.explain(s.apply(h))
	return h.notes, err
}

// IsPlanted reports whether seeding the home at p.Source would change nothing,
// and if so returns the warnings that it would give. That saves starting a hook.
// It reads as the home's owner, who must be the container's user.
func (s *Seed) IsPlanted(p Place) (notes []string, planted bool) {
	h, err := openSource(p)
	if err != nil {
		return nil, false
	}
	defer h.root.Close()
	var owner unix.Stat_t
	h.readOnly = true
	if unix.Fstat(int(h.root.Fd()), &owner) != nil {
		return nil, false
	}
	err = runAs(int(owner.Uid), []int{int(owner.Gid)}, func() error { return s.apply(h) })
	return h.notes, err == nil
}

// WasSeeded reports whether the home at p.Source has been seeded before. If so,
// even an empty seed has work to do: what the host dropped must go.
func (p Place) WasSeeded() bool {
	h, err := openSource(p)
	if err != nil {
		return false
	}
	defer h.root.Close()
	return h.has(path.Join(p.Dir, baseDir))
}

func openSource(p Place) (*home, error) {
	root, err := os.OpenFile(p.Source, unix.O_PATH|unix.O_DIRECTORY, 0)
	return &home{Place: p, root: root}, err
}

func (s *Seed) apply(h *home) error {
	h.seal = s.Seal
	if err := h.mkdirAll(path.Join(h.Dir, baseDir)); err != nil {
		return err
	}
	lock, err := h.lockOutSeeders(path.Join(h.Dir, baseDir))
	if err != nil {
		return err
	}
	defer lock.Close()
	defer func() { h.notes = truncate(h.notes) }()
	merged := map[string]Object{}
	for _, d := range s.documents() {
		if merged[d.Name], err = h.update(d); err != nil {
			return err
		}
	}
	if len(s.copied()) > 0 {
		if err := h.copyAll(s.Files, s.copied()); err != nil {
			return err
		}
		if err := h.setAdditionsAside(s.Files); err != nil {
			return err
		}
	}
	// A seed of logins alone must not make the home forget what it has been told.
	if len(s.copied())+len(s.LeftOut) > 0 {
		if err := h.sayOnce(s.LeftOut); err != nil {
			return err
		}
	}
	if s.NotPi {
		return nil
	}
	err = s.guardKeys(h)
	h.notes = append(h.notes, s.checkDefaultModel(merged[settingsFile], merged[modelsFile])...)
	return err
}

// sayOnce adds the notes that the home has not been told yet.
func (h *home) sayOnce(notes []string) error {
	name := h.paths("said.json").base
	said, err := h.load(name, false)
	if err != nil {
		return err
	}
	now := Object{}
	for _, note := range notes {
		key := digest([]byte(note))[:16]
		if said.Object[key] == nil && now[key] == nil {
			h.notes = append(h.notes, note)
		}
		now[key] = true
	}
	if said.holds(now) {
		return nil
	}
	if err := h.setAsideIf(name, said.obstacle); err != nil {
		return err
	}
	return h.replace(name, now.encode(), 0o600)
}

// Pinned returns what runs have changed or added in the home at p.Source and
// seeding will keep, each as "FILE: KEY" or "FILE". It writes nothing.
func (s *Seed) Pinned(p Place) (pinned []string, err error) {
	h, err := openSource(p)
	if err != nil {
		return nil, ignore(err, fs.ErrNotExist)
	}
	defer h.root.Close()
	h.seal = s.Seal
	for _, d := range s.documents() {
		if d.Optional { // it is the agent's own, with much that is no setting
			continue
		}
		o, err := h.merge(d)
		if err != nil {
			return nil, h.explain(err)
		}
		for _, key := range truncate(leaves(nil, "", changes(d.Host, o.merged))) {
			pinned = append(pinned, d.Name+": "+key)
		}
	}
	manifest, err := h.load(h.paths(manifestFile).base, false)
	for _, f := range s.Files {
		if manifest.Object != nil && h.keepsRunsCopy(f, manifest.Object) {
			pinned = append(pinned, f.Name)
		}
	}
	return pinned, h.explain(err)
}
