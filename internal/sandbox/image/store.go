// Package image fetches OCI images, keeps their layers unpacked, and stacks
// them into a root file system. It needs no daemon.
//
//	images/refs/KEY.json    an image, written once all its layers are there
//	images/layers/NAME/fs/  a layer, as overlayfs reads it
//	images/partial/         layers on their way, and their locks
//
// Whoever uses the store shares a lock on it, which Prune takes alone.
package image

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// In version 1 a layer was named by its digest, had one owner, and had no directory around it.
const version = 2

// filesName is the layer in its directory. That is the caller's, who could not move one of another id.
const filesName = "fs"

// Image is an image in the store.
type Image struct {
	Version int    `json:"version"`
	Ref     string `json:"ref"`
	// Digest is the manifest's. An archive has none, so there it is the configuration's.
	Digest string `json:"digest"`
	// Layers has their names in the store, lowest first, and IDs says who owns their files.
	Layers []string `json:"layers"`
	IDs    spec.IDs `json:"ids,omitzero"`

	// These are as it was built. Command is the entry point and its arguments.
	Env        []string `json:"env"`
	User       string   `json:"user,omitempty"`
	WorkingDir string   `json:"workingDir,omitempty"`
	Command    []string `json:"command,omitempty"`

	// RootMode is the mode of / in a snapshot. An overlay would take it from none of the layers.
	RootMode uint32 `json:"rootMode,omitempty"`

	Bytes  int64     `json:"bytes"`
	Pulled time.Time `json:"pulled"`

	path string
}

// IsOutdated reports whether the image was stored without its owners, its user and its command.
func (img Image) IsOutdated() bool { return img.Version == 1 }

// Owners returns the ids with which a sandbox would run an image that has a USER.
// The answer may depend only on whether that is root.
type Owners func(user string) spec.IDs

// All returns every answer.
func (o Owners) All() []spec.IDs { return slices.Compact([]spec.IDs{o("root"), o("other")}) }

func storePath(parts ...string) string {
	return filepath.Join(host.DataDir(), "images", filepath.Join(parts...))
}

// refPath takes no ids for a snapshot, or for an image of version 1.
func refPath(key string, ids spec.IDs) string {
	if ids != (spec.IDs{}) {
		key += fmt.Sprint("\x00", ids)
	}
	return storePath("refs", fmt.Sprintf("%x.json", sha256.Sum256([]byte(key))))
}

func layerPath(name string) string {
	return storePath("layers", strings.TrimPrefix(name, "sha256:"))
}

func layerFiles(name string) string {
	if strings.HasPrefix(name, "sha256:") {
		return layerPath(name)
	}
	return filepath.Join(layerPath(name), filesName)
}

func lock(how int) (*os.File, error) {
	for _, dir := range []string{"refs", "layers", "partial"} {
		if err := os.MkdirAll(storePath(dir), 0o700); err != nil {
			return nil, err
		}
	}
	return files.Lock(storePath(), how)
}

// Hold keeps Prune waiting until the returned file is closed.
func Hold() (*os.File, error) { return lock(unix.LOCK_SH) }

// read returns an image. The error is [fs.ErrNotExist] if it or one of its layers is missing.
func read(path string) (Image, error) {
	img, err := files.ReadJSON[Image](path)
	if err != nil {
		return img, err
	}
	if img.Version < 1 || img.Version > version {
		return img, fmt.Errorf("%s has version %d, which this release cannot read", path, img.Version)
	}
	for _, layer := range img.Layers {
		if _, err := os.Stat(layerPath(layer)); err != nil {
			return img, err
		}
	}
	img.path = path
	return img, nil
}

// List returns the images in the store that can be used.
func List() []Image {
	images, _ := list() // the others are fetched again
	return images
}

// list is List, with an error for each image that cannot be read.
func list() ([]Image, error) {
	images := []Image{}
	entries, err := os.ReadDir(storePath("refs"))
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") { // one that is being written
			continue
		}
		if img, readErr := read(storePath("refs", entry.Name())); readErr == nil {
			images = append(images, img)
		} else if !errors.Is(readErr, fs.ErrNotExist) {
			err = errors.Join(err, readErr)
		}
	}
	slices.SortFunc(images, func(a, b Image) int { return b.Pulled.Compare(a.Pulled) })
	return images, err
}

// Cached returns the image that a value of the image key stands for, if the
// store has it. It asks no registry.
func Cached(ref string, owners Owners) (Image, bool, error) {
	s, err := parse(ref)
	if err != nil {
		return Image{}, false, err
	}
	suits := func(img Image) bool { return img.IsOutdated() || img.IDs == owners(img.User) }
	for _, ids := range owners.All() {
		if img, err := read(refPath(s.key, ids)); err == nil && suits(img) {
			return img, true, nil
		}
	}
	// A file can be read again. A registry may be out of reach, so its image of version 1 serves until it is pruned.
	if img, err := read(refPath(s.key, spec.IDs{})); err == nil && s.path == "" {
		return img, true, nil
	}
	if strings.HasPrefix(ref, SnapshotPrefix) {
		return Image{}, false, fmt.Errorf("there is no %s\nhint: aisb-runtime image ls lists those that there are", ref)
	}
	if _, digest, pinned := strings.Cut(s.key, "@"); pinned && s.remote != nil {
		for _, img := range List() {
			if img.Digest == digest && suits(img) {
				return img, true, nil
			}
		}
	}
	return Image{}, false, nil
}

// Is reports whether a value of the image key, or a digest, names img.
func (img Image) Is(ref string) bool {
	s, err := parse(ref)
	return ref == img.Digest || ref == img.Ref || err == nil && s.name == img.Ref
}

// Prune removes the images that match and that no sandbox uses, then the layers
// that are left over. It returns the images that it removed, and those in use.
func Prune(match func(Image) bool) (removed, inUse []Image, err error) {
	held, err := lock(unix.LOCK_EX)
	if err != nil {
		return nil, nil, err
	}
	defer held.Close()
	images, err := list()
	if err != nil {
		return nil, nil, fmt.Errorf("tell which layers are needed: %w\n"+
			"hint: prune with the release that wrote that file, or remove it to give up its image", err)
	}
	running, needed := store.Images(), map[string]bool{}
	removed = []Image{}
	for _, img := range images {
		switch {
		case !match(img):
		case slices.Contains(running, img.Digest):
			inUse = append(inUse, img)
		default:
			if err := os.Remove(img.path); err != nil {
				return removed, inUse, err
			}
			removed = append(removed, img)
			continue
		}
		for _, layer := range img.Layers {
			needed[layerPath(layer)] = true
		}
	}
	if err := RemoveAll(storePath("partial")); err != nil {
		return removed, inUse, err
	}
	if err := os.Mkdir(storePath("partial"), 0o700); err != nil {
		return removed, inUse, err
	}
	layers, err := os.ReadDir(storePath("layers"))
	for _, layer := range layers {
		// Half a layer must not stay under its name.
		if path := layerPath(layer.Name()); !needed[path] {
			err = errors.Join(err, os.Rename(path, storePath("partial", layer.Name())))
		}
	}
	return removed, inUse, errors.Join(err, RemoveAll(storePath("partial")))
}
