package spec

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
)

// noProxy is the value of upstream-proxy that declines the caller's.
const noProxy = "none"

// Proxy is the value of the upstream-proxy key.
type Proxy struct {
	// Address is HOST:PORT. In a [Policy] it may also be "none".
	Address string `json:"address"`
	// Credentials is USER:PASSWORD. It is a secret, and so is never encoded.
	Credentials string `json:"-"`
	// Except is the caller's NO_PROXY.
	Except string `json:"except,omitempty"`
}

// String describes the proxy without its credentials.
func (p Proxy) String() string {
	if p.Except == "" {
		return p.Address
	}
	return p.Address + " except for " + p.Except
}

// parseProxy never repeats s in its errors, since it may hold a password.
func parseProxy(s string) (Proxy, error) {
	if strings.EqualFold(s, noProxy) {
		return Proxy{Address: noProxy}, nil
	}
	if !strings.Contains(s, "://") {
		s = "http://" + s
	}
	errSyntax := errors.New("not the URL of an HTTP proxy\n" +
		"hint: write http://HOST:PORT or http://USER:PASSWORD@HOST:PORT, " +
		"with any / ? # or % in the password percent-encoded")
	u, err := url.Parse(s)
	if err != nil || u.Scheme != "http" || strings.Trim(u.Path, "/")+u.RawQuery+u.Fragment != "" {
		return Proxy{}, errSyntax
	}
	target, err := rule.ParseAuthority(net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "80")))
	if err != nil {
		return Proxy{}, errSyntax
	}
	p := Proxy{Address: target.String()}
	if u.User != nil {
		password, _ := u.User.Password()
		p.Credentials = u.User.Username() + ":" + password
	}
	return p, nil
}

// resolveProxy completes upstream-proxy from the caller's environment. An
// engine's HTTPS_PROXY is for its own downloads, and is not taken.
func (p *Policy) resolveProxy(door Door, environ []string) (err error) {
	value := func(name string) string {
		for _, spelling := range []string{name, strings.ToLower(name)} {
			for _, entry := range environ {
				if text, ok := strings.CutPrefix(entry, spelling+"="); ok && text != "" {
					return strings.TrimSpace(text)
				}
			}
		}
		return ""
	}
	switch callers := value("HTTPS_PROXY"); {
	case p.Proxy.Address == noProxy:
		p.Proxy = Proxy{}
	case p.Proxy.Address != "" && !p.Mode().Gated() && (p.Image == "" || p.Mode() == NetFull):
		return fmt.Errorf("net is %s, and upstream-proxy needs the gate\n"+
			"hint: use --upstream-proxy none, or --net allow", p.Mode())
	case p.Proxy.Address == "" && callers != "" && door != DoorEngine && p.Mode().Gated():
		if p.Proxy, err = parseProxy(callers); err != nil {
			return fmt.Errorf("HTTPS_PROXY: %w\nhint: to connect directly, use --upstream-proxy none", err)
		}
	case p.Proxy.Address == "" && callers != "" && p.Image != "":
		p.Proxy, _ = parseProxy(callers) // only for the pull, so another kind must not stop an image that we have
	}
	if p.Proxy.Address != "" {
		p.Proxy.Except = cmp.Or(value("no_proxy"), value("NO_PROXY")) // in curl's order
	}
	return nil
}
