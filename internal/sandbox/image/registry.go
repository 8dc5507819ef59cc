package image

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// A request that meets one of these is repeated for some fifteen seconds.
var (
	retriedStatuses = []int{
		http.StatusRequestTimeout, http.StatusTooManyRequests, http.StatusInternalServerError,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout,
	}
	backoff = remote.Backoff{Duration: time.Second, Factor: 2, Jitter: 0.1, Steps: 5}
)

func (s source) openRemote(p spec.Policy) (img v1.Image, digest v1.Hash, err error) {
	t, err := newTransport(p)
	if err != nil {
		return nil, digest, err
	}
	found, err := remote.Get(s.remote, remote.WithTransport(t),
		remote.WithAuthFromKeychain(authn.NewMultiKeychain(authn.DefaultKeychain, podmanLogins{})),
		remote.WithRetryStatusCodes(retriedStatuses...), remote.WithRetryBackoff(backoff))
	if err != nil {
		return nil, digest, fmt.Errorf("%w\nhint: %s", err, s.advise(err))
	}
	if !found.MediaType.IsIndex() {
		img, err = found.Image()
		return img, found.Digest, err
	}
	index, err := found.ImageIndex()
	if err == nil {
		img, err = chooseImage(index, "")
	}
	return img, found.Digest, err
}

func (s source) advise(err error) string {
	answer, answered := errors.AsType[*transport.Error](err)
	switch {
	case !answered:
		return "it is not in the cache, so its registry must be reachable; --ca adds a company's root"
	case answer.StatusCode == http.StatusTooManyRequests:
		return "the registry limits pulls; try later, or log in: docker login " + s.remote.Context().RegistryStr()
	case answer.StatusCode == http.StatusUnauthorized || answer.StatusCode == http.StatusForbidden:
		return "check its name and tag, and log in: docker login " + s.remote.Context().RegistryStr()
	}
	return "check its name and tag"
}

// download saves a layer in a file without a name. One that is cut short is begun again.
func download(ctx context.Context, layer v1.Layer, progress *Progress) (*os.File, error) {
	const attempts = 4
	f, err := unnamedFile()
	if err != nil {
		return nil, err
	}
	for attempt := 1; ; attempt++ {
		n, err := downloadOnce(layer, io.MultiWriter(f, counter{progress}))
		_, seekErr := f.Seek(0, io.SeekStart)
		if err == nil && seekErr == nil {
			return f, nil
		}
		_, refused := errors.AsType[*transport.Error](err)
		if attempt == attempts || refused || errors.Is(err, unix.ENOSPC) || ctx.Err() != nil || f.Truncate(0) != nil {
			f.Close()
			return nil, errors.Join(err, seekErr)
		}
		progress.Done.Add(-n)
		time.Sleep(100 * time.Millisecond << attempt)
	}
}

func downloadOnce(layer v1.Layer, to io.Writer) (int64, error) {
	stream, err := layer.Compressed() // which checks its digest
	if err != nil {
		return 0, err
	}
	defer stream.Close()
	return io.Copy(to, stream)
}

func unnamedFile() (*os.File, error) {
	f, err := os.CreateTemp(storePath("partial"), "download")
	if err != nil {
		return nil, err
	}
	return f, os.Remove(f.Name())
}

// newTransport goes by the policy's proxy and roots, as the gate does.
func newTransport(p spec.Policy) (*http.Transport, error) {
	roots, err := host.Roots(p.CA)
	if err != nil {
		return nil, err
	}
	t := remote.DefaultTransport.(*http.Transport).Clone()
	t.Proxy, t.TLSClientConfig = host.ProxyFunc(p.Proxy), &tls.Config{RootCAs: x509.NewCertPool()}
	t.TLSClientConfig.RootCAs.AppendCertsFromPEM(roots)
	return t, nil
}
