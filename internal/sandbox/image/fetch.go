package image

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

const sideBySide = 3 // layers

// Fetch returns the policy's image, from the store if it is there. owner gets
// all its files. The caller must [Hold] the store.
func Fetch(p spec.Policy, owner spec.User, observe Observer) (Image, error) {
	img, cached, err := Cached(p.Image)
	if cached || err != nil {
		return img, err
	}
	s, err := parse(p.Image)
	if err != nil {
		return img, err
	}
	if img, err = s.fetch(p, owner, observe); err != nil {
		return img, fmt.Errorf("get the image %s: %w", s.name, err)
	}
	return img, nil
}

func (s source) fetch(p spec.Policy, owner spec.User, observe Observer) (Image, error) {
	from, digest, err := s.open(p)
	if err != nil {
		return Image{}, err
	}
	config, err := from.ConfigFile()
	if err != nil {
		return Image{}, err
	}
	if theirs := config.Platform(); theirs != nil && !theirs.Satisfies(platform) {
		return Image{}, fmt.Errorf("it is for %s, and this machine is %s", theirs, platform)
	}
	layers, err := from.Layers()
	if err != nil {
		return Image{}, err
	}
	if len(layers) != len(config.RootFS.DiffIDs) || len(layers) == 0 {
		return Image{}, fmt.Errorf("it has %d layers, and its configuration lists %d",
			len(layers), len(config.RootFS.DiffIDs))
	}
	img := Image{
		Version: version, Ref: s.name, Digest: digest.String(), Env: config.Config.Env, Pulled: time.Now().UTC(),
	}
	progress := &Progress{Name: s.name, Remote: s.remote != nil}
	stop := observe(progress)
	defer stop()
	missing := map[v1.Hash]v1.Layer{}
	var fetching errgroup.Group
	fetching.SetLimit(sideBySide)
	for i, id := range config.RootFS.DiffIDs {
		if !files.Exists(layerPath(id.String())) && !slices.Contains(img.Layers, id.String()) {
			missing[id] = progress.follow(layers[i])
		}
		img.Layers = append(img.Layers, id.String())
	}
	for id, layer := range missing {
		fetching.Go(func() error { return fetchLayer(layer, id, owner) })
	}
	if err := fetching.Wait(); err != nil {
		return img, err
	}
	for _, layer := range img.Layers {
		img.Bytes += size(layerPath(layer))
	}
	return img, files.WriteJSON(refPath(s.key), img)
}

// fetchLayer gives a layer its name only once it is whole, checked and on disk.
func fetchLayer(layer v1.Layer, id v1.Hash, owner spec.User) (err error) {
	final, partial := layerPath(id.String()), storePath("partial", id.Hex)
	turn, err := os.OpenFile(partial+".lock", os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer turn.Close()
	if err := files.Flock(turn, unix.LOCK_EX); err != nil || files.Exists(final) {
		return err
	}
	defer func() {
		if err != nil {
			err = errors.Join(fmt.Errorf("layer %.12s: %w", id.Hex, err), safefs.RemoveAll(partial))
		}
	}()
	if err := safefs.RemoveAll(partial); err != nil {
		return err
	}
	if err := mkdirFor(partial, owner); err != nil {
		return err
	}
	root, err := os.OpenRoot(partial)
	if err != nil {
		return err
	}
	defer root.Close()
	stream, err := layer.Uncompressed()
	if err != nil {
		return err
	}
	defer stream.Close()
	sum := sha256.New()
	summed := io.TeeReader(stream, sum)
	deletions := whiteouts{layer: root}
	unpack := func() error { return safefs.Unpack(summed, root, deletions.take, deletions.write) }
	if err := safefs.As(owner, unpack); err != nil {
		return err
	}
	if _, err := io.Copy(io.Discard, summed); err != nil {
		return err
	}
	// Other images will take the layer by this name.
	if got := fmt.Sprintf("sha256:%x", sum.Sum(nil)); got != id.String() {
		return fmt.Errorf("its content has the digest %s, which is not the one that the image lists", got)
	}
	if err := unix.Syncfs(int(turn.Fd())); err != nil {
		return os.NewSyscallError("syncfs", err)
	}
	return os.Rename(partial, final)
}

// mkdirFor makes a directory of a user's that all may enter, whatever the umask.
func mkdirFor(dir string, owner spec.User) error {
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	if err := os.Chmod(dir, 0o755); err != nil {
		return err
	}
	return os.Chown(dir, int(owner.UID), int(owner.GID))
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
