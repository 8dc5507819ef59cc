package image

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// source is where an image comes from: remote, or path and a tag within it. A snapshot has neither.
type source struct {
	// name is for people. key changes with a file, so that it is read again.
	name, key string
	remote    name.Reference
	path, tag string
}

// Path returns the file or directory that a value of the image key names, or "".
func Path(ref string) string {
	path, _ := splitPath(ref)
	return path
}

func splitPath(ref string) (path, tag string) {
	path, isFile := strings.CutPrefix(ref, spec.ImageFilePrefix)
	if !isFile {
		return "", ""
	}
	for i, c := range path {
		if c == ':' && !files.Exists(path) && files.Exists(path[:i]) {
			return path[:i], path[i+1:]
		}
	}
	return path, ""
}

func parse(ref string) (s source, err error) {
	if strings.HasPrefix(ref, SnapshotPrefix) {
		return source{name: ref, key: ref}, nil
	}
	s.path, s.tag = splitPath(ref)
	if s.path == "" {
		if s.remote, err = name.ParseReference(ref); err != nil {
			return s, fmt.Errorf("%q is not the name of an image\n"+
				"hint: write [REGISTRY/]NAME[:TAG] or NAME@sha256:DIGEST in lower case, or a path that starts with "+
				"./ or /", ref)
		}
		s.name, s.key = s.remote.Name(), s.remote.Name()
		return s, nil
	}
	info, err := os.Stat(s.path)
	if err == nil && info.IsDir() {
		info, err = os.Stat(filepath.Join(s.path, "index.json"))
	}
	if err != nil {
		return s, fmt.Errorf("image: %w\nhint: name an OCI layout, or an archive of docker save", err)
	}
	s.name = strings.TrimPrefix(ref, spec.ImageFilePrefix)
	s.key = fmt.Sprint(ref, " ", safefs.Stat(info).Ino, info.Size(), safefs.Changed(info))
	return s, nil
}

// opened is an image that can be read until it is closed.
type opened struct {
	v1.Image
	// digest is the one that it goes by.
	digest v1.Hash
	close  func()
}

func (s source) open(p spec.Policy) (o opened, err error) {
	switch {
	case s.remote != nil:
		o.close = func() {}
		o.Image, o.digest, err = s.openRemote(p)
		return o, err
	case files.Exists(s.path + "/."):
		return openLayout(s.path, s.tag)
	}
	return s.openArchive()
}

func openLayout(dir, tag string) (o opened, err error) {
	index, err := layout.ImageIndexFromPath(dir)
	if err != nil {
		return o, err
	}
	if o.Image, err = chooseImage(index, tag); err != nil {
		return o, err
	}
	o.close = func() {}
	o.digest, err = o.Digest()
	return o, err
}
