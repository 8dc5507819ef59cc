// Package image fetches OCI images, keeps their layers unpacked, and stacks
// them into a root file system. It needs no daemon.
//
//	images/refs/KEY.json    an image, written once all its layers are there
//	images/layers/DIGEST/   a layer, as overlayfs reads it
//	images/partial/         layers on their way, and their locks
//
// Whoever uses the store shares a lock on it, which Prune takes alone.
package image

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
)

const version = 1

// Image is an image in the store.
type Image struct {
	Version int    `json:"version"`
	Ref     string `json:"ref"`
	// Digest is the manifest's. An archive has none, so there it is the configuration's.
	Digest string `json:"digest"`
	// Layers has the digests of the uncompressed layers, lowest first.
	Layers []string  `json:"layers"`
	Env    []string  `json:"env"`
	Bytes  int64     `json:"bytes"`
	Pulled time.Time `json:"pulled"`

	path string
}

func storePath(parts ...string) string {
	return filepath.Join(host.DataDir(), "images", filepath.Join(parts...))
}

func refPath(key string) string {
	return storePath("refs", fmt.Sprintf("%x.json", sha256.Sum256([]byte(key))))
}

func layerPath(digest string) string {
	return storePath("layers", strings.TrimPrefix(digest, "sha256:"))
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

func read(path string) (Image, bool) {
	img, err := files.ReadJSON[Image](path)
	img.path = path
	whole := !slices.ContainsFunc(img.Layers, func(layer string) bool { return !files.Exists(layerPath(layer)) })
	return img, err == nil && img.Version == version && whole
}

// List returns the images in the store.
func List() []Image {
	images := []Image{}
	entries, _ := os.ReadDir(storePath("refs")) // none yet is no error
	for _, entry := range entries {
		if img, ok := read(storePath("refs", entry.Name())); ok && !strings.HasPrefix(entry.Name(), ".") {
			images = append(images, img)
		}
	}
	slices.SortFunc(images, func(a, b Image) int { return b.Pulled.Compare(a.Pulled) })
	return images
}

// Cached returns the image that a value of the image key stands for, if the
// store has it. It asks no registry.
func Cached(ref string) (Image, bool, error) {
	s, err := parse(ref)
	if err != nil {
		return Image{}, false, err
	}
	if img, ok := read(refPath(s.key)); ok {
		return img, true, nil
	}
	if _, digest, pinned := strings.Cut(s.key, "@"); pinned && s.remote != nil {
		for _, img := range List() {
			if img.Digest == digest {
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
	running, needed := store.Images(), map[string]bool{}
	removed = []Image{}
	for _, img := range List() {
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
	if err := safefs.RemoveAll(storePath("partial")); err != nil {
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
	return removed, inUse, errors.Join(err, safefs.RemoveAll(storePath("partial")))
}
