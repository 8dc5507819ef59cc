package intercept

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/gatelog"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
)

var (
	target  = rule.Target{Name: "a.test", Port: 443}
	secrets = []Secret{{Secret: rule.Secret{Name: "K", To: target}, StandIn: "stand-in-1", Value: "made-up-value"}}
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// inspect serves h as a.test, and returns a client that goes through an
// Inspector and one that does not.
func inspect(t testing.TB, h2 bool, h http.HandlerFunc) (inspected, direct *http.Client) {
	public, own := must(NewAuthority()), must(NewAuthority())
	server := httptest.NewUnstartedServer(h)
	server.EnableHTTP2, server.TLS = h2, &tls.Config{Certificates: []tls.Certificate{*must(public.issue(target))}}
	server.StartTLS()
	t.Cleanup(server.Close)
	dial := func(l net.Listener) (net.Conn, error) { return net.Dial("tcp", l.Addr().String()) }
	in, route := New(own, public.PEM(), secrets), Route{
		Target: target, Record: func(gatelog.Entry) {},
		Judge: func(string, string) gatelog.Entry { return gatelog.Entry{Verdict: gatelog.Allow} },
		Dial:  func(context.Context) (net.Conn, error) { return dial(server.Listener) },
	}
	gate := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { gate.Close() })
	go func() {
		for conn, err := gate.Accept(); err == nil; conn, err = gate.Accept() {
			go in.Serve(conn, route)
		}
	}()
	client := func(l net.Listener, a *Authority) *http.Client {
		roots := x509.NewCertPool()
		roots.AddCert(a.root)
		transport := &http.Transport{
			ForceAttemptHTTP2: h2, TLSClientConfig: &tls.Config{RootCAs: roots},
			DialContext: func(context.Context, string, string) (net.Conn, error) { return dial(l) },
		}
		t.Cleanup(transport.CloseIdleConnections)
		return &http.Client{Transport: transport}
	}
	return client(gate, own), client(server.Listener, public)
}

func request(method, path string, body io.Reader, header ...string) *http.Request {
	r := must(http.NewRequest(method, "https://a.test"+path, body))
	for i := 0; i < len(header); i += 2 {
		r.Header.Set(header[i], header[i+1])
	}
	return r
}

// converse sends lines, each only once the last has come back: holding any back would hang it.
func converse(t *testing.T, w io.Writer, r io.Reader) {
	lines := bufio.NewReader(r)
	for _, line := range []string{"a\n", strings.Repeat("b", 8<<20) + "\n", "c\n"} {
		go fmt.Fprint(w, line)
		if got, err := lines.ReadString('\n'); got != line {
			t.Fatalf("got %d bytes of %d: %v", len(got), len(line), err)
		}
	}
}

func TestStreamsBothWaysAndPassesAnAbort(t *testing.T) {
	for _, h2 := range []bool{false, true} {
		client, _ := inspect(t, h2, func(w http.ResponseWriter, r *http.Request) {
			control, buf := http.NewResponseController(w), make([]byte, 32<<10)
			for err := control.EnableFullDuplex(); err == nil && control.Flush() == nil; {
				var n int
				n, err = r.Body.Read(buf)
				_, _ = w.Write(buf[:n])
			}
			panic(http.ErrAbortHandler)
		})
		body, send := io.Pipe()
		response, err := client.Do(request("POST", "/", body))
		if err != nil {
			t.Fatal(err)
		}
		converse(t, send, response.Body)
		send.Close()
		if _, err := io.ReadAll(response.Body); err == nil || (response.ProtoMajor == 2) != h2 {
			t.Errorf("an aborted %s response ended with %v", response.Proto, err)
		}
		response.Body.Close()
	}
}

func TestOnlyWebSocketUpgrades(t *testing.T) {
	client, _ := inspect(t, false, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Upgrade") == "" {
			return
		}
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprintf(conn, "HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: %s\r\nEcho: %s\r\n\r\n",
			r.Header.Get("Upgrade"), r.Header.Get("Key"))
		_, _ = io.Copy(conn, conn)
	})
	for protocol, want := range map[string]int{"websocket": 101, "h2c": 200} {
		response, err := client.Do(request("GET", "/", nil, "Connection", "Upgrade", "Upgrade", protocol, "Key",
			"stand-in-1"))
		if err != nil {
			t.Fatal(err)
		}
		if response.StatusCode != want || strings.Contains(fmt.Sprint(response.Header), "made-up") {
			t.Fatalf("%s: %v", protocol, response)
		}
		if conn, ok := response.Body.(io.ReadWriter); ok {
			converse(t, conn, conn)
		}
		response.Body.Close()
	}
}

func TestPathsArriveUnchangedAndEchoesAreConcealed(t *testing.T) {
	for _, h2 := range []bool{false, true} {
		client, _ := inspect(t, h2, func(w http.ResponseWriter, r *http.Request) {
			_, password, _ := r.BasicAuth()
			w.Header().Set("Trailer", "Late")
			w.Header().Set("Echo", r.Header.Get("Authorization"))
			fmt.Fprint(w, r.RequestURI, " ", password)
			w.Header().Set("Late", password)
		})
		for _, path := range []string{"/@s%2fp", "//a//b", "/%7E?a=%zz;b", "/x?"} {
			r := request("GET", path, nil)
			r.SetBasicAuth("me", "stand-in-1")
			response, err := client.Do(r)
			if err != nil {
				t.Fatal(err)
			}
			body := string(must(io.ReadAll(response.Body)))
			response.Body.Close()
			if body != path+" made-up-value" || response.Header.Get("Echo") != r.Header.Get("Authorization") ||
				response.Trailer.Get("Late") != "stand-in-1" {
				t.Errorf("%s: %q, %v, %v", path, body, response.Header, response.Trailer)
			}
		}
	}
}

func FuzzSwap(f *testing.F) {
	for _, seed := range []string{"Bearer stand-in-1", "basic  bWU6c3RhbmQtaW4tMQ==", "Basic ="} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, sent string) {
		holds := func(text string) bool {
			_, login := basicLogin(text)
			return strings.Contains(text+" "+login, "made-up-value")
		}
		h, s := http.Header{"H": {sent}}, newSwap(secrets, target, true)
		s.reveal(h)
		s.conceal(h)
		if holds(h.Get("H")) && !holds(sent) {
			t.Errorf("the echo of %q is %q", sent, h)
		}
	})
}

// BenchmarkKeptAlive reports what inspection adds to a request.
func BenchmarkKeptAlive(b *testing.B) {
	inspected, direct := inspect(b, false, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "ok") })
	var spent [2]time.Duration
	for range 100 * b.N {
		for i, client := range []*http.Client{inspected, direct} {
			start := time.Now()
			response, err := client.Do(request("GET", "/", nil, "Key", "stand-in-1"))
			if err != nil {
				b.Fatal(err)
			}
			must(io.Copy(io.Discard, response.Body))
			response.Body.Close()
			spent[i] += time.Since(start)
		}
	}
	b.ReportMetric(float64((spent[0]-spent[1]).Microseconds())/float64(100*b.N), "added-µs/request")
	b.ReportMetric(float64(spent[0])/float64(spent[1]), "x-direct")
}
