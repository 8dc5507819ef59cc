package seed

import (
	"crypto/rand"
	"errors"
	"io/fs"
)

// Edit changes a text file in the home of the container whose first process is
// pid, as [Seed.Plant] would: as the container's user, atomically, following no
// link. A missing file is empty, and is not made unless change fills it.
func (p Place) Edit(pid int, name string, change func(text string) string) error {
	_, err := p.withHome(pid, func(h *home) error {
		old, err := h.read(name)
		if ignore(err, fs.ErrNotExist) != nil {
			return err
		}
		text := change(string(old))
		if text == string(old) {
			return nil
		}
		staged := name + ".staged-" + rand.Text()[:6]
		if err = h.create(staged, []byte(text), 0o600); err == nil {
			err = h.rename(staged, name)
		}
		return errors.Join(err, h.remove(staged))
	})
	return err
}

// MakeDirs makes directories in the home in the same way. What is in their way is set aside.
func (p Place) MakeDirs(pid int, names ...string) error {
	_, err := p.withHome(pid, func(h *home) error {
		for _, name := range names {
			if err := h.mkdirAll(name); err != nil {
				return err
			}
		}
		return nil
	})
	return err
}

// Link makes a link in the home in the same way, with the directories above it.
func (p Place) Link(pid int, name, target string) error {
	_, err := p.withHome(pid, func(h *home) error { return h.link(name, target) })
	return err
}
