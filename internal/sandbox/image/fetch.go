package image

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

const parallelLayers = 3

// Fetch puts the policy's image in the store. The caller must [Hold] that, and be able to mount.
func Fetch(p spec.Policy, owners Owners, observe Observer) (Image, error) {
	s, err := parse(p.Image)
	if err != nil {
		return Image{}, err
	}
	img, err := s.fetch(p, owners, observe)
	if err != nil {
		return img, fmt.Errorf("get the image %s: %w", s.name, err)
	}
	return img, nil
}

func (s source) fetch(p spec.Policy, owners Owners, observe Observer) (Image, error) {
	from, err := s.open(p)
	if err != nil {
		return Image{}, err
	}
	defer from.close()
	config, err := from.ConfigFile()
	if err != nil {
		return Image{}, err
	}
	if theirs := config.Platform(); rank(theirs) == 0 {
		return Image{}, errPlatform(theirs.String())
	}
	layers, err := from.Layers()
	if err != nil {
		return Image{}, err
	}
	digests, c := config.RootFS.DiffIDs, config.Config
	if len(layers) != len(digests) || len(layers) == 0 {
		return Image{}, fmt.Errorf("it has %d layers, and its configuration lists %d", len(layers), len(digests))
	}
	img := Image{
		Version: version, Ref: s.name, Digest: from.digest.String(), Pulled: time.Now().UTC(), IDs: owners(c.User),
		Env: c.Env, User: c.User, WorkingDir: c.WorkingDir, Command: append(c.Entrypoint, c.Cmd...),
	}
	// What a layer holds depends on those below it, and on who owns the files.
	name := fmt.Sprint(img.IDs)
	for _, digest := range digests {
		name = fmt.Sprintf("%x", sha256.Sum256([]byte(name+" "+digest.String())))
		img.Layers = append(img.Layers, name)
	}
	progress := &Progress{Name: s.name, Remote: s.remote != nil}
	defer observe(progress)()
	if err := img.fetchLayers(layers, digests, progress); err != nil {
		return img, err
	}
	for _, dir := range img.Root() {
		img.Bytes += size(dir)
	}
	return img, files.WriteJSON(refPath(s.key, img.IDs), img)
}

// fetchLayers downloads side by side, and applies in order.
func (img Image) fetchLayers(layers []v1.Layer, digests []v1.Hash, progress *Progress) error {
	fetching, ctx := errgroup.WithContext(context.Background())
	fetching.SetLimit(parallelLayers)
	for i, layer := range layers {
		if !files.Exists(layerPath(img.Layers[i])) {
			progress.expect(layer)
		}
	}
	lowerDone := make(chan struct{})
	close(lowerDone)
	for i, layer := range layers {
		below, done := lowerDone, make(chan struct{})
		lowerDone = done
		fill := func(dir string) error {
			archive, err := openLayer(ctx, layer, progress)
			if err != nil {
				return err
			}
			defer archive.Close()
			select {
			case <-below:
				return apply(archive, digests[i].String(), dir, Image{Layers: img.Layers[:i]}.Root(), img.IDs)
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		fetching.Go(func() error {
			if err := addLayer(img.Layers[i], fill); err != nil {
				return fmt.Errorf("layer %.12s: %w", digests[i].Hex, err)
			}
			select {
			case <-below:
				close(done)
			case <-ctx.Done():
			}
			return nil
		})
	}
	return fetching.Wait()
}

func openLayer(ctx context.Context, layer v1.Layer, progress *Progress) (io.ReadCloser, error) {
	if progress.Remote {
		return download(ctx, layer, progress)
	}
	return layer.Uncompressed()
}

// addLayer has fill make a layer that the store lacks, and gives it its name only once it is whole and on disk.
func addLayer(name string, fill func(dir string) error) error {
	final, partial := layerPath(name), storePath("partial", name)
	turn, err := os.OpenFile(partial+".lock", os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer turn.Close()
	if err := files.Flock(turn, unix.LOCK_EX); err != nil || files.Exists(final) {
		return err
	}
	if err := RemoveAll(partial); err != nil {
		return err
	}
	if err := os.Mkdir(partial, 0o700); err != nil {
		return err
	}
	if err := fill(partial); err != nil {
		return errors.Join(err, RemoveAll(partial))
	}
	if err := unix.Syncfs(int(turn.Fd())); err != nil {
		return os.NewSyscallError("syncfs", err)
	}
	return os.Rename(partial, final)
}

// size adds up the files that can be seen in a directory.
func size(dir string) (bytes int64) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return 0
	}
	defer root.Close()
	_ = safefs.Walk(root, func(e safefs.Entry) error { // it is only for show
		if info, err := e.Dir.Lstat(e.Name); err == nil && e.Type&fs.ModeType == 0 {
			bytes += info.Size()
		}
		return nil
	})
	return bytes
}
