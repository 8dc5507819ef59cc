package image

import (
	"bufio"
	"compress/gzip"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"golang.org/x/net/http/httpproxy"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

var platform = v1.Platform{OS: "linux", Architecture: runtime.GOARCH}

// source is where an image comes from: remote, or else path and a tag within it.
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

// open returns the image, and the digest that it goes by.
func (s source) open(p spec.Policy) (img v1.Image, digest v1.Hash, err error) {
	switch {
	case s.remote != nil:
		return s.openRemote(p)
	case files.Exists(s.path + "/."):
		if img, err = s.openLayout(); err == nil {
			digest, err = img.Digest()
		}
	default:
		if img, err = s.openArchive(); err == nil {
			digest, err = img.ConfigName()
		}
	}
	return img, digest, err
}

func (s source) openRemote(p spec.Policy) (v1.Image, v1.Hash, error) {
	t, err := newTransport(p)
	if err != nil {
		return nil, v1.Hash{}, err
	}
	found, err := remote.Get(s.remote, remote.WithAuthFromKeychain(authn.DefaultKeychain),
		remote.WithTransport(t), remote.WithPlatform(platform))
	if err != nil {
		hint := "it is not in the cache, so its registry must be reachable; --ca adds a company's root"
		if answer, ok := errors.AsType[*transport.Error](err); ok {
			hint = "check its name and tag"
			if answer.StatusCode == http.StatusUnauthorized || answer.StatusCode == http.StatusForbidden {
				hint += ", and log in: docker login " + s.remote.Context().RegistryStr()
			}
		}
		return nil, v1.Hash{}, fmt.Errorf("%w\nhint: %s", err, hint)
	}
	img, err := found.Image()
	return img, found.Digest, err
}

// newTransport goes by the policy's proxy and roots, as the gate does.
func newTransport(p spec.Policy) (*http.Transport, error) {
	roots, err := host.Roots(p.CA)
	if err != nil {
		return nil, err
	}
	t := remote.DefaultTransport.(*http.Transport).Clone()
	t.Proxy, t.TLSClientConfig = nil, &tls.Config{RootCAs: x509.NewCertPool()}
	t.TLSClientConfig.RootCAs.AppendCertsFromPEM(roots)
	if strings.Contains(p.Proxy.Address, ":") {
		proxy := url.URL{Scheme: "http", Host: p.Proxy.Address}
		if user, password, ok := strings.Cut(p.Proxy.Credentials, ":"); ok {
			proxy.User = url.UserPassword(user, password)
		}
		choose := (&httpproxy.Config{HTTPSProxy: proxy.String(), NoProxy: rule.NoProxy(p.Proxy.Except)}).ProxyFunc()
		t.Proxy = func(r *http.Request) (*url.URL, error) { return choose(r.URL) }
	}
	return t, nil
}

func (s source) openLayout() (v1.Image, error) {
	index, err := layout.ImageIndexFromPath(s.path)
	for tag := s.tag; err == nil; tag = "" {
		var chosen v1.Descriptor
		if chosen, err = choose(index, tag); err == nil && !chosen.MediaType.IsIndex() {
			return index.Image(chosen.Digest)
		} else if err == nil {
			index, err = index.ImageIndex(chosen.Digest)
		}
	}
	return nil, err
}

// choose returns the one entry of an index that has the tag and suits this machine.
func choose(index v1.ImageIndex, tag string) (v1.Descriptor, error) {
	manifest, err := index.IndexManifest()
	if err != nil {
		return v1.Descriptor{}, err
	}
	var tags []string
	suited := slices.DeleteFunc(slices.Clone(manifest.Manifests), func(d v1.Descriptor) bool {
		own := d.Annotations["org.opencontainers.image.ref.name"]
		tags = append(tags, own)
		return d.Platform != nil && !d.Platform.Satisfies(platform) ||
			tag != "" && own != tag && !strings.HasSuffix(own, ":"+tag)
	})
	isRival := func(d v1.Descriptor) bool { return d.Digest != suited[0].Digest && d.Platform == nil }
	if len(suited) == 0 || slices.ContainsFunc(suited, isRival) {
		return v1.Descriptor{}, fmt.Errorf("it has %d such images for %s\n"+
			"hint: name one as DIR:TAG; its tags are %q", len(suited), platform, tags)
	}
	return suited[0], nil
}

func (s source) openArchive() (v1.Image, error) {
	var tag *name.Tag
	if s.tag != "" {
		parsed, err := name.NewTag(s.tag)
		if err != nil {
			return nil, err
		}
		tag = &parsed
	}
	img, err := tarball.Image(func() (io.ReadCloser, error) { return openMaybeGzip(s.path) }, tag)
	if err != nil {
		return nil, fmt.Errorf("%w\n"+
			"hint: it must be an archive of docker save; name one of several images as FILE:NAME:TAG, and unpack an "+
			"OCI archive first", err)
	}
	return img, nil
}

func openMaybeGzip(path string) (io.ReadCloser, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if unzipped, err := gzip.NewReader(bufio.NewReader(f)); err == nil {
		return readCloser{unzipped, f}, nil
	}
	_, err = f.Seek(0, io.SeekStart)
	return f, err
}

type readCloser struct {
	io.Reader
	io.Closer
}
