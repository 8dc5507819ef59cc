package intercept

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/gatelog"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
)

// maxLogged bounds a method or a path in the log.
const maxLogged = 256

// session is one client's connection. It shares no server connection with another.
type session struct {
	*Inspector
	Route
	overTLS   bool
	transport *http.Transport
}

// dialError is a failure of Route.Dial.
type dialError struct{ error }

func (s *session) newTransport() *http.Transport {
	t := &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			conn, err := s.Dial(ctx)
			if err != nil {
				return nil, dialError{err}
			}
			return conn, nil
		},
		ForceAttemptHTTP2: true, DisableCompression: true, TLSHandshakeTimeout: headerWait,
		MaxResponseHeaderBytes: 4 * maxHeaderBytes,
		HTTP2:                  &http.HTTP2Config{MaxReceiveBufferPerStream: 4 * maxUnreadBytes},
	}
	if s.overTLS {
		t.TLSClientConfig = &tls.Config{RootCAs: s.roots()}
	}
	return t
}

func (s *session) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	defer s.requests.Add(-1)
	to := s.destination(r)
	path, _, _ := strings.Cut(to.RequestURI(), "?")
	var swap *swap
	e := gatelog.New(gatelog.Request, s.Target.Host(), s.Target.Port)
	if s.requests.Add(1) > maxRequests {
		e.Reason = "too many inspected requests are in progress"
	} else {
		secrets := s.current(r, path)
		swap = newSwap(secrets, s.Target, s.overTLS)
		e.Reason = cmp.Or(s.objection(r, to), swap.misplaced(r), otherAccount(secrets, &s.cookies, s.Target, r))
	}
	if e.Reason == "" {
		e = s.judge(r, path)
	}
	var reply Reply
	if e.Allowed() {
		var refusal error
		if reply, refusal = s.askIssuer(r, path); refusal != nil {
			e.Verdict, e.Rule, e.Reason = gatelog.Deny, "", refusal.Error()
		}
	}
	e.Method, e.Path = r.Method[:min(len(r.Method), maxLogged)], path[:min(len(path), maxLogged)]
	s.Record(e)
	switch {
	case !e.Allowed():
		http.Error(w, "The sandbox's network gate refused this request.\n"+e.String(), http.StatusForbidden)
	case reply.Status != 0:
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(reply.Status)
		_, _ = w.Write(reply.Body) // the client has hung up
	default:
		s.forward(w, r, to, swap, e)
	}
}

// forward sends on a request that e allowed, and logs e again if that fails.
func (s *session) forward(w http.ResponseWriter, r *http.Request, to *url.URL, swap *swap, e gatelog.Entry) {
	_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/2 always is
	w.Header()["Content-Type"] = nil                     // or else one is guessed
	defer swap.conceal(w.Header())                       // which by then holds the trailers
	var proxy httputil.ReverseProxy
	var asksForGzip bool
	proxy = httputil.ReverseProxy{
		Transport: s.transport, FlushInterval: -1, ErrorLog: quiet(),
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL = to
			// After any other upgrade, such as h2c, requests would pass unjudged.
			if !strings.EqualFold(p.Out.Header.Get("Upgrade"), "websocket") {
				p.Out.Header.Del("Upgrade")
				p.Out.Header.Del("Connection")
			}
			swap.reveal(p.Out.Header)
			asksForGzip = swap.limitEncodings(p.Out.Header)
		},
		ModifyResponse: func(response *http.Response) error {
			set := http.Header{"Set-Cookie": slices.Clone(response.Header["Set-Cookie"])}
			swap.conceal(set)
			s.cookies.remember(s.Target.Host(), set)
			if response.ContentLength == 0 {
				// Flushed headers would not end the stream, and gRPC's reply of trailers alone must.
				proxy.FlushInterval = 0
			}
			if response.StatusCode != http.StatusSwitchingProtocols {
				swap.maskBody(response, asksForGzip, func() {
					e.Reason = "a secret in its reply was masked"
					s.Record(e)
				})
				return nil
			}
			if !strings.EqualFold(response.Header.Get("Upgrade"), "websocket") {
				return http.ErrNotSupported
			}
			swap.conceal(response.Header) // these bypass WriteHeader
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			e.Error = explain(err)
			if r.Context().Err() == nil {
				s.Record(e)
			}
			http.Error(w, "The sandbox's network gate could not forward this request: "+e.Error, http.StatusBadGateway)
		},
	}
	proxy.ServeHTTP(concealer{w, swap}, r)
}

// destination returns the URL that repeats r's path and query byte for byte.
func (s *session) destination(r *http.Request) *url.URL {
	to := *r.URL
	to.Scheme, to.Host, to.User = "http", s.Target.String(), nil
	if s.overTLS {
		to.Scheme = "https"
	}
	if stated, err := rule.ParseAuthority(r.Host); err == nil && stated.Name == "localhost" && s.Target.IsLoopback() {
		to.Host = rule.Target{Name: stated.Name, Port: s.Target.Port}.String() // the name on its certificate
	}
	// net/url would take an opaque path with two slashes for a host.
	if path, _, _ := strings.Cut(r.RequestURI, "?"); strings.HasPrefix(path, "/") && !strings.HasPrefix(path, "//") {
		to.Opaque = path
	}
	return &to
}

// objection returns a reason to refuse r whatever the rules say, or "".
func (s *session) objection(r *http.Request, to *url.URL) string {
	stated, err := rule.ParseAuthority(r.Host)
	if stated.Port == 0 {
		stated.Port = s.Target.Port
	}
	switch method := strings.ToUpper(r.Method); {
	case err != nil || !stated.Same(s.Target):
		return "its Host is not the one that it connected to"
	case method == http.MethodConnect, method == http.MethodTrace, method == "TRACK":
		return "this method would open a tunnel or echo a secret"
	case r.URL.Opaque != "", strings.Contains(r.RequestURI, " "), !r.URL.IsAbs() && to.RequestURI() != r.RequestURI:
		return "its path cannot be forwarded unchanged"
	}
	return ""
}

// methodOverrides are the headers that tell a server to assume another method.
var methodOverrides = []string{"X-Http-Method-Override", "X-Http-Method", "X-Method-Override"}

// judge also asks about each method that a header tells the server to assume.
func (s *session) judge(r *http.Request, path string) gatelog.Entry {
	for _, header := range methodOverrides {
		for _, method := range r.Header[header] {
			if e := s.Judge(method, path); !e.Allowed() {
				e.Reason, e.Fix = "with its "+header+", "+e.Reason, ""
				return e
			}
		}
	}
	return s.Judge(r.Method, path)
}

// explain describes a failure. Most of net/http's errors are left out: they can
// quote the server, which can quote a secret.
func explain(err error) string {
	if failed, ok := errors.AsType[dialError](err); ok {
		return failed.Error()
	}
	if failed, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return failed.Error() + "; to trust another root: --ca FILE"
	}
	return "the server hung up, or its answer was not valid"
}
