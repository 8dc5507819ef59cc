package host

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

// IsEngineBundle reports whether a bundle lies where containerd (and so Docker), podman or CRI-O makes them.
func IsEngineBundle(bundle string) bool {
	// containerd's are at STATE/io.containerd.runtime.*/NAMESPACE/ID.
	plugin := filepath.Base(filepath.Dir(filepath.Dir(bundle)))
	return strings.HasPrefix(plugin, "io.containerd.runtime.") || storageOf(bundle) != ""
}

// storageOf returns the start of the directories of podman's storage, such as
// /var/lib/containers/storage/overlay, if a bundle lies there.
func storageOf(bundle string) string {
	storage, ok := strings.CutSuffix(filepath.Dir(filepath.Dir(bundle)), "-containers")
	if !ok || filepath.Base(bundle) != "userdata" {
		return ""
	}
	return storage
}

// EngineRoots returns the state directories that root's engines have at their usual places.
func EngineRoots() (roots []string) {
	if !Privileged() {
		return nil
	}
	for _, pattern := range []string{"/run/docker/runtime-*/moby", "/run/containerd/runc/*"} {
		found, _ := filepath.Glob(pattern) // the pattern is valid
		roots = append(roots, found...)
	}
	return roots
}

// podmanContainer is an entry in the list of podman's storage.
type podmanContainer struct {
	ID, Image string
	Names     []string
}

// podmanContainerOf returns the entry for a bundle, which is empty if podman did not make that.
func podmanContainerOf(bundle string) (podmanContainer, error) {
	storage, id := storageOf(bundle), filepath.Base(filepath.Dir(bundle))
	if storage == "" {
		return podmanContainer{}, nil
	}
	var failed error
	for _, name := range []string{"containers.json", "volatile-containers.json"} {
		listed, err := files.ReadJSON[[]podmanContainer](filepath.Join(storage+"-containers", name))
		if i := slices.IndexFunc(listed, func(c podmanContainer) bool { return c.ID == id }); i >= 0 {
			return listed[i], nil
		}
		if !errors.Is(err, fs.ErrNotExist) { // a release that keeps its list elsewhere passes no image's annotation on
			failed = errors.Join(failed, err)
		}
	}
	return podmanContainer{}, failed
}

// IsPodmanInfra reports whether a bundle is that of the first container of a podman pod. Only
// its name says so, and a container that takes such a name gains nothing by it.
func IsPodmanInfra(bundle string) bool {
	c, _ := podmanContainerOf(bundle) // then it has no name
	return slices.ContainsFunc(c.Names, func(name string) bool { return strings.HasSuffix(name, "-infra") })
}

// ImageAnnotations returns those of the image that podman made a bundle from. Up to
// some release of version 4 it passes them on as if the user had written them.
func ImageAnnotations(bundle string) (map[string]string, error) {
	c, err := podmanContainerOf(bundle)
	if err != nil {
		return nil, fmt.Errorf("find the container's image: %w\nhint: check that podman ps --all works", err)
	}
	if c.Image == "" { // as with --rootfs
		return nil, nil
	}
	path := filepath.Join(storageOf(bundle)+"-images", c.Image, "manifest")
	manifest, err := files.ReadJSON[struct{ Annotations map[string]string }](path)
	if err != nil {
		return nil, fmt.Errorf("tell the image's annotations from yours: %w\n"+
			"hint: pull the image into this storage, or put the policy in the host's configuration", err)
	}
	return manifest.Annotations, nil
}

// RunsCatatonit reports whether s runs, with -P, a copy of the program that podman holds a pod open with.
func RunsCatatonit(s *specs.Spec, bundle string) bool {
	if s.Root == nil || s.Process == nil || !slices.Contains(s.Process.Args, "-P") || !filepath.IsAbs(s.Process.Args[0]) {
		return false
	}
	program := s.Process.Args[0]
	path, err := securejoin.SecureJoin(inBundle(bundle, s.Root.Path), program)
	if err != nil || path != filepath.Join(inBundle(bundle, s.Root.Path), program) {
		return false // a link could lead into a mount
	}
	for _, m := range s.Mounts {
		if files.Within(program, m.Destination) {
			path = filepath.Join(m.Source, strings.TrimPrefix(program, m.Destination))
		}
	}
	const largest = 4 << 20
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	theirs, err := files.ReadAtMost(path, largest)
	onPath, _ := exec.LookPath("catatonit") // it need not be there
	known, _ := filepath.Glob("/usr/lib*/podman/catatonit")
	local, _ := filepath.Glob("/usr/local/lib*/podman/catatonit")
	return err == nil && slices.ContainsFunc(slices.Concat(known, local, []string{onPath}), func(path string) bool {
		ours, err := files.ReadAtMost(path, largest)
		return err == nil && bytes.Equal(ours, theirs)
	})
}
