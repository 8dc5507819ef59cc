package mirrors

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
)

const (
	registryTimeout = 5 * time.Second
	maxDocument     = 1 << 20
)

// findDownloads admits reads of the place that a registry's packages are downloaded
// from. The first group of link finds a download in the document at path, and
// root cuts that down to what all downloads share. A registry that does not
// answer may still serve the sandbox, so that is only a warning.
func (s *search) findDownloads(registry *url.URL, path, link string, root func(path string) string) {
	u, err := s.firstDownloadLink(registry.JoinPath(path), regexp.MustCompile(link))
	if err == nil {
		u.Path, u.RawPath = root(u.Path), ""
		err = s.allowDownloads(registry, u)
	}
	if err != nil {
		s.Warnings = append(s.Warnings, fmt.Sprintf("@%s admits no download host for %s: %v\n"+
			"hint: if it has one, add --allow 'GET HOST/**'", s.name, withoutCredentials(registry), err))
	}
}

func (s *search) allowDownloads(registry, u *url.URL) error {
	if u.Host == registry.Host && strings.HasPrefix(u.Path+"/", strings.TrimRight(registry.Path, "/")+"/") {
		return nil
	}
	r, err := ruleBelow(read, u, "**")
	if err != nil {
		return err
	}
	// This came over the network, so it opens no address that the user did not configure.
	if _, isAddress := r.Prefix(); isAddress && u.Hostname() != registry.Hostname() {
		return fmt.Errorf("it declares the address %s, and only a name is followed", u.Hostname())
	}
	return s.allow(read, u, "**")
}

func (s *search) firstDownloadLink(document *url.URL, link *regexp.Regexp) (*url.URL, error) {
	roots, err := host.Roots(s.policy.CA)
	if err != nil {
		return nil, err
	}
	trust := &tls.Config{RootCAs: x509.NewCertPool()}
	trust.RootCAs.AppendCertsFromPEM(roots)
	client := http.Client{
		Timeout: registryTimeout, CheckRedirect: stayOnHost,
		Transport: &http.Transport{Proxy: host.ProxyFunc(s.policy.Proxy), TLSClientConfig: trust},
	}
	defer client.CloseIdleConnections()
	response, err := client.Get(document.String())
	if err != nil {
		return nil, errors.Unwrap(err) // without the URL, whose user may be a token
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("it answers %d", response.StatusCode)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxDocument))
	if err != nil {
		return nil, err
	}
	match := link.FindSubmatch(body)
	if match == nil {
		return nil, errors.New("its answer names no download")
	}
	u, err := response.Request.URL.Parse(strings.ReplaceAll(string(match[1]), `\/`, "/"))
	if err != nil {
		return nil, errors.New("its download link is not a URL")
	}
	return parseURL(u.String())
}

// stayOnHost keeps a registry from sending this request, which no gate judges, elsewhere.
func stayOnHost(next *http.Request, via []*http.Request) error {
	const most = 5
	if next.URL.Hostname() != via[0].URL.Hostname() || len(via) > most {
		return http.ErrUseLastResponse
	}
	return nil
}

// rootBefore returns a root function for the downloads of a sample package. What precedes its name may be
// a hash, so it keeps only what is in the registry's path too, or else the first segment: on a
// storage host that is the bucket.
func rootBefore(registry *url.URL, sample string) func(string) string {
	own := strings.Split(strings.Trim(registry.Path, "/"), "/")
	return func(path string) string {
		path, _, _ = strings.Cut(path, "/"+sample)
		segments, shared := strings.Split(strings.TrimPrefix(path, "/"), "/"), 0
		for shared < min(len(own), len(segments)) && segments[shared] == own[shared] {
			shared++
		}
		return "/" + strings.Join(segments[:max(shared, 1)], "/")
	}
}
