// Package intercept opens the HTTP and HTTPS connections to an inspected host.
// It has each request judged, swaps stand-ins for secrets, and streams the rest
// through. It opens no file.
package intercept

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/gatelog"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
)

// An opened connection costs far more memory than a spliced one, so they have
// bounds of their own.
const (
	maxConnections = 512
	maxRequests    = 1024
	maxStreams     = 100
	maxHeaderBytes = 64 << 10
	maxUnreadBytes = 256 << 10
	headerWait     = 30 * time.Second

	recordHandshake = 0x16 // the first byte of TLS
)

// Inspector holds what the inspected connections of one gate share.
type Inspector struct {
	authority *Authority
	secrets   atomic.Pointer[[]Secret]
	keeper    Keeper
	roots     func() *x509.CertPool
	cookies   jar

	connections, requests atomic.Int32
}

// New returns an Inspector that verifies servers against roots, which is PEM.
func New(authority *Authority, roots []byte, secrets []Secret) *Inspector {
	in := &Inspector{authority: authority}
	in.secrets.Store(&secrets)
	in.ReadRootsFrom(bytes.NewReader(roots))
	return in
}

// ReadRootsFrom replaces the roots of an Inspector that is not yet in use. They
// are read at its first request, to keep that out of the sandbox's start.
func (in *Inspector) ReadRootsFrom(r io.Reader) {
	in.roots = sync.OnceValue(func() *x509.CertPool {
		roots, _ := io.ReadAll(r) // a root that is missing verifies no server
		pool := x509.NewCertPool()
		pool.AppendCertsFromPEM(roots)
		return pool
	})
}

// Add gives a running Inspector a further secret, and reports whether that is new to it.
func (in *Inspector) Add(s Secret) bool {
	for {
		old := in.secrets.Load()
		if slices.Contains(*old, s) {
			return false
		}
		if in.secrets.CompareAndSwap(old, new(append(slices.Clip(*old), s))) {
			return true
		}
	}
}

func (in *Inspector) all() []Secret { return *in.secrets.Load() }

// HasSecret reports whether some secret or login is for t. A nil Inspector has none.
func (in *Inspector) HasSecret(t rule.Target) bool {
	return in != nil &&
		(slices.ContainsFunc(in.all(), func(s Secret) bool { return s.To.Same(t) }) || in.keeper.concerns(t))
}

// Route is where one client's requests go.
type Route struct {
	Target rule.Target
	// Judge decides on a request. The path is as it was sent, without the query.
	Judge func(method, path string) gatelog.Entry
	// Dial connects to Target. Its error is shown to the client.
	Dial func(context.Context) (net.Conn, error)
	// Record logs a decision.
	Record func(gatelog.Entry)
}

// Serve answers a client's requests until it hangs up, and closes it.
func (in *Inspector) Serve(client net.Conn, route Route) {
	defer client.Close()
	defer in.connections.Add(-1)
	if in.connections.Add(1) > maxConnections {
		e := gatelog.New(gatelog.Connect, route.Target.Host(), route.Target.Port)
		e.Reason = "too many inspected connections are open already"
		route.Record(e)
		return
	}
	first := make([]byte, 1)
	_ = client.SetReadDeadline(time.Now().Add(headerWait)) // if this fails, so does the read
	if _, err := io.ReadFull(client, first); err != nil {
		return
	}
	l := &single{next: make(chan net.Conn, 1), addr: client.LocalAddr()}
	var conn net.Conn = &peeked{
		client, io.MultiReader(bytes.NewReader(first), client), sync.OnceFunc(func() { close(l.next) }),
	}
	if first[0] == recordHandshake {
		conn = tls.Server(conn, &tls.Config{
			NextProtos: []string{"h2", "http/1.1"},
			GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
				return in.authority.issue(route.Target)
			},
		})
	}
	l.next <- conn

	s := &session{Inspector: in, Route: route, overTLS: first[0] == recordHandshake}
	s.transport = s.newTransport()
	defer s.transport.CloseIdleConnections()
	server := http.Server{
		Handler: s, ErrorLog: quiet(), DisableGeneralOptionsHandler: true,
		MaxHeaderBytes: maxHeaderBytes, ReadHeaderTimeout: headerWait,
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams: maxStreams, MaxReadFrameSize: maxHeaderBytes,
			MaxReceiveBufferPerConnection: maxUnreadBytes, MaxReceiveBufferPerStream: maxUnreadBytes,
		},
	}
	_ = server.Serve(l) // until conn is closed
}

// quiet drops net/http's complaints, which may quote either peer.
func quiet() *log.Logger { return log.New(io.Discard, "", 0) }

// peeked is a connection whose first byte has been put back.
type peeked struct {
	net.Conn
	reader io.Reader
	closed func()
}

func (p *peeked) Read(b []byte) (int, error) { return p.reader.Read(b) }

func (p *peeked) Close() error {
	defer p.closed()
	return p.Conn.Close()
}

// single is a listener with one connection, which fails once that is closed.
type single struct {
	next chan net.Conn
	addr net.Addr
}

func (l *single) Accept() (net.Conn, error) {
	if conn, ok := <-l.next; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (l *single) Close() error   { return nil }
func (l *single) Addr() net.Addr { return l.addr }
