package host

import (
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpproxy"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// ProxyFunc returns the Proxy of an [http.Transport] that takes the same way out as the gate. It is nil for none.
func ProxyFunc(p spec.Proxy) func(*http.Request) (*url.URL, error) {
	if p.Address == "" {
		return nil
	}
	via := url.URL{Scheme: "http", Host: p.Address}
	if user, password, ok := strings.Cut(p.Credentials, ":"); ok {
		via.User = url.UserPassword(user, password)
	}
	config := httpproxy.Config{HTTPProxy: via.String(), HTTPSProxy: via.String(), NoProxy: rule.NoProxy(p.Except)}
	choose := config.ProxyFunc()
	return func(r *http.Request) (*url.URL, error) { return choose(r.URL) }
}
