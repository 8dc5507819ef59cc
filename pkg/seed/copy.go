package seed

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// File is a file of the host that is copied whole. It follows the table of
// [Merge], as one value.
type File struct {
	// Name is its place in the agent's directory, and Source its path on the host, if any.
	Name   string `json:"name"`
	Source string `json:"source"`
	// Stamp changes when the file does, so an unchanged one need not be read.
	Stamp      string `json:"stamp"`
	Executable bool   `json:"executable,omitempty"`
	// Suffix follows the host's text.
	Suffix string `json:"suffix,omitempty"`
	// Forced says that a run's change to it does not last.
	Forced bool `json:"forced,omitempty"`
	// Sealed says that a run's change to it is moved aside, if the host has a guard. See [Seal].
	Sealed bool `json:"sealed,omitempty"`
	// Link, if set, makes it a link to that path.
	Link string `json:"link,omitempty"`
}

func (f File) read() (data []byte, err error) {
	if f.Source != "" {
		data, err = readHost(f.Source)
	}
	return append(data, f.Suffix...), err
}

// manifestFile is the base copy of all files: by name, "DIGEST STAMP".
const manifestFile = "files.json"

// linkEntry is what the manifest has for a link.
const linkEntry = "link"

func digest(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

func entryOf(manifest Object, name string) (digest, stamp string) {
	digest, stamp, _ = strings.Cut(manifest.text(name), " ")
	return digest, stamp
}

// readHost reads a file of the host's, on another thread: the caller's may have
// become the container's user.
func readHost(name string) (data []byte, err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		var f *os.File
		if f, err = os.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0); err != nil {
			return
		}
		defer f.Close()
		if data, err = readFile(f); isObstacle(err) {
			err = fmt.Errorf("%s %w", name, err)
		}
	}()
	<-done
	return data, err
}

func (h *home) copyAll(files []File, copied []string) error {
	name := h.paths(manifestFile).base
	old, err := h.load(name, false)
	if err != nil {
		return err
	}
	manifest := Object{}
	for _, f := range files {
		if manifest[f.Name], err = h.copy(f, old.Object); err != nil {
			return err
		}
	}
	if err := h.removeDropped(old.Object, manifest, copied); err != nil {
		return err
	}
	if old.holds(manifest) {
		return nil
	}
	if err := h.setAsideIf(name, old.obstacle); err != nil {
		return err
	}
	return h.replace(name, manifest.encode(), 0o600)
}

func isCopied(name string, copied []string) bool {
	return fs.ValidPath(name) && slices.Contains(copied, firstSegment(name))
}

func firstSegment(name string) string {
	first, _, _ := strings.Cut(name, "/")
	return first
}

// removeDropped removes the untouched copies of files that the host no longer
// has. The old manifest is no more trusted than the rest of the home: it could
// list terabytes of sparse files, so what exceeds the budget stays.
func (h *home) removeDropped(old, manifest Object, copied []string) error {
	budget := 64 * maxFile
	for _, name := range keys(old) {
		if manifest[name] != nil || !isCopied(name, copied) || budget < 0 {
			continue
		}
		data, err := h.read(path.Join(h.Dir, name))
		budget -= len(data)
		seeded, _ := entryOf(old, name)
		if err == nil && digest(data) == seeded || seeded == linkEntry && errors.Is(err, errIsLink) {
			if err := h.remove(path.Join(h.Dir, name)); err != nil {
				return err
			}
			h.removeEmptyParents(name)
		}
	}
	return nil
}

// removeEmptyParents keeps what is left of a dropped extension from looking like a run's addition.
func (h *home) removeEmptyParents(name string) {
	rmdir := func(dir int, base string) error { return unix.Unlinkat(dir, base, unix.AT_REMOVEDIR) }
	for dir := path.Dir(name); strings.Contains(dir, "/"); dir = path.Dir(dir) {
		if h.inParent(path.Join(h.Dir, dir), rmdir) != nil {
			return
		}
	}
}

// keepsRunsCopy reports whether copy would keep a text that is not the host's. A run can
// forge the manifest, so the text is compared with the host's file too.
func (h *home) keepsRunsCopy(f File, manifest Object) bool {
	current, err := h.read(path.Join(h.Dir, f.Name))
	host, _ := f.read() // seeding reports one that cannot be read
	seeded, stamp := entryOf(manifest, f.Name)
	return err == nil && !f.Forced && !bytes.Equal(current, host) && (stamp == f.Stamp || digest(current) != seeded) &&
		(!f.Sealed || !h.seal.applies())
}

// copy brings one file up to date, and returns its entry in the manifest.
func (h *home) copy(f File, manifest Object) (entry string, err error) {
	name := path.Join(h.Dir, f.Name)
	if f.Link != "" {
		return linkEntry, h.link(name, f.Link)
	}
	seeded, stamp := entryOf(manifest, f.Name)
	if info, err := h.lstat(name); err == nil && checkFile(info) == nil && stamp == f.Stamp && !f.Forced && !f.Sealed {
		return manifest.text(f.Name), nil
	}
	data, err := f.read()
	if err != nil {
		return "", err
	}
	entry = digest(data) + " " + f.Stamp
	switch current, err := h.read(name); {
	case isObstacle(err):
		if err := h.setAside(name, err); err != nil {
			return "", err
		}
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return "", err
	case f.Sealed && !bytes.Equal(current, data) && digest(current) != seeded && h.seal.applies():
		if err := h.moveSealed(f.Name, "changed"); err != nil {
			return "", err
		}
	case f.Forced, f.Sealed && bytes.Equal(current, data):
		if info, err := h.lstat(name); err == nil && bytes.Equal(current, data) &&
			(info.Mode()&0o100 != 0) == f.Executable {
			return entry, nil
		}
	case manifest != nil && digest(current) != seeded:
		if digest(data) != seeded && !bytes.Equal(current, data) {
			h.notes = append(h.notes, fmt.Sprintf("the host's %s has changed, and the copy that a run changed is kept\n"+
				"hint: for the host's, remove ~/%s in the sandbox", quoteIfNeeded(f.Name), quoteIfNeeded(name)))
		}
		return entry, nil
	}
	if err := h.mkdirAll(path.Dir(name)); err != nil {
		return "", err
	}
	mode := uint32(0o600)
	if f.Executable {
		mode = 0o700
	}
	return entry, h.replace(name, data, mode)
}
