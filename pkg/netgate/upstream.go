package netgate

import (
	"bufio"
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
)

const maxProxyAnswer = 16 << 10

// Upstream is an HTTP proxy through which the gate makes its connections.
// The zero Upstream is none.
type Upstream struct {
	Proxy rule.Target
	// Credentials is USER:PASSWORD, or empty.
	Credentials string
	// NoProxy lists what is dialled directly, as curl reads NO_PROXY.
	NoProxy string
}

// selector returns a function that says whether a target is for the proxy.
func (u Upstream) selector() func(rule.Target) bool {
	if u.Proxy.Port == 0 {
		return func(rule.Target) bool { return false }
	}
	proxyFor := (&httpproxy.Config{HTTPSProxy: u.Proxy.String(), NoProxy: rule.NoProxy(u.NoProxy)}).ProxyFunc()
	return func(t rule.Target) bool {
		proxy, _ := proxyFor(&url.URL{Scheme: "https", Host: t.String()}) // fails only under CGI
		return proxy != nil && !t.IsLoopback()
	}
}

// tunnel has the proxy connect to t.
func (g *Gate) tunnel(ctx context.Context, t rule.Target) (_ *net.TCPConn, err error) {
	proxy := g.upstream.Proxy
	defer func() {
		if err != nil {
			err = fmt.Errorf("upstream proxy %s: %w", proxy, err)
		}
	}()
	addrs := []netip.Addr{proxy.Addr}
	if proxy.IsLoopback() && proxy.Name != "" {
		addrs = loopback()
	} else if proxy.Name != "" {
		if addrs, err = g.uplink.lookup(ctx, proxy.Name, true); err != nil {
			return nil, err
		}
	}
	a := dial(g.dialer, addrs, proxy.Port)
	if a.err != nil {
		return nil, a.err
	}
	request := fmt.Sprintf("CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n", t)
	if g.upstream.Credentials != "" {
		login := base64.StdEncoding.EncodeToString([]byte(g.upstream.Credentials))
		request += "Proxy-Authorization: Basic " + login + "\r\n"
	}
	_ = a.conn.SetDeadline(time.Now().Add(dialTimeout)) // if this fails, so does the write
	if _, err = io.WriteString(a.conn, request+"\r\n"); err == nil {
		err = readProxyAnswer(a.conn)
	}
	if err != nil {
		_ = a.conn.Close()
		return nil, err
	}
	_ = a.conn.SetDeadline(time.Time{})
	return a.conn, nil
}

// proxyStatus is the answer of a proxy that opened no tunnel. The proxy's own
// words are left out, since they may repeat the credentials.
type proxyStatus int

func (s proxyStatus) Error() string {
	return fmt.Sprintf("the upstream proxy answered %d %s", int(s), http.StatusText(int(s)))
}

// readProxyAnswer reads the answer to CONNECT a byte at a time, because what
// follows it is the server's.
func readProxyAnswer(r io.Reader) error {
	var head []byte
	b := make([]byte, 1)
	for !bytes.HasSuffix(head, []byte("\n\r\n")) && !bytes.HasSuffix(head, []byte("\n\n")) {
		if len(head) == maxProxyAnswer {
			return errors.New("its answer is too long")
		}
		if _, err := io.ReadFull(r, b); err != nil {
			return fmt.Errorf("read its answer: %w", err)
		}
		head = append(head, b[0])
	}
	answer, err := http.ReadResponse(bufio.NewReader(bytes.NewReader(head)), &http.Request{Method: http.MethodConnect})
	if err != nil {
		return errors.New("its answer is not HTTP")
	}
	_ = answer.Body.Close()
	if answer.StatusCode/100 != 2 {
		return proxyStatus(answer.StatusCode)
	}
	return nil
}
