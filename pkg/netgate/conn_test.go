package netgate

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/intercept"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
)

func TestRealClients(t *testing.T) {
	for name, set := range map[string]func(*http.Protocols, bool){
		"http 1": (*http.Protocols).SetHTTP1, "http 2": (*http.Protocols).SetUnencryptedHTTP2,
		"https 2": (*http.Protocols).SetHTTP2,
	} {
		t.Run(name, func(t *testing.T) {
			l, protocols := webLab(t), new(http.Protocols)
			set(protocols, true)
			server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if strings.HasPrefix(r.Host, "evil") {
					t.Error("the server was asked for evil.test")
				}
				fmt.Fprint(w, must(io.Copy(io.Discard, r.Body)))
			}))
			server.Config.Protocols, server.EnableHTTP2 = protocols, true
			scheme, _, _ := strings.Cut(name, " ")
			if scheme == "https" {
				server.StartTLS()
			} else {
				server.Start()
			}
			defer server.Close()
			transport := &http.Transport{
				Protocols:       protocols,
				TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
				DialContext: func(context.Context, string, string) (net.Conn, error) {
					return l.dial("a.test", portOf(server.Listener))
				},
			}
			defer transport.CloseIdleConnections()
			upload := func(host string, body io.Reader) string {
				response, err := (&http.Client{Transport: transport}).Post(scheme+"://"+host, "text/plain", body)
				if err != nil {
					return err.Error()
				}
				defer response.Body.Close()
				return string(must(io.ReadAll(response.Body)))
			}
			big := strings.Repeat(get("evil.test"), 50000)
			for _, host := range []string{"a.test", "a.test", "b.test"} {
				// Sized, chunked.
				for _, body := range []io.Reader{strings.NewReader(big), bufio.NewReader(strings.NewReader(big))} {
					if got := upload(host, body); got != fmt.Sprint(len(big)) {
						t.Errorf("%s: %s", host, got)
					}
				}
			}
			if got := upload("evil.test", nil); got == "0" {
				t.Error("evil.test answered")
			}
			l.wantRefusal("--allow evil.test:")
		})
	}
}

func TestFalseHost(t *testing.T) {
	l, server := webLab(t), newEcho(t, "")
	first := must(l.dial("a.test", server.port))
	must(io.WriteString(first, get("evil.test")))
	response, err := http.ReadResponse(bufio.NewReader(first), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body := must(io.ReadAll(response.Body))
	if response.StatusCode != http.StatusForbidden ||
		!strings.Contains(string(body), "evil.test") {
		t.Errorf("the first request got %s: %s", response.Status, body)
	}
	l.wantRefusal("deny host evil.test")

	later := must(l.dial("a.test", server.port))
	if got := say(later, get("b.test")); got != get("b.test") {
		t.Fatalf("an allowed request came back as %q", got)
	}
	must(io.WriteString(later, get("evil.test")))
	if got, err := io.ReadAll(later); len(got) > 0 || !errors.Is(err, unix.ECONNRESET) {
		t.Errorf("a later request got %q, %v", got, err)
	}
	if n := server.accepted.Load(); n != 1 {
		t.Errorf("the server saw %d connections, want only the second", n)
	}
	if log := string(must(os.ReadFile(l.log))); strings.Contains(log, "secret") {
		t.Errorf("the log holds a query string:\n%s", log)
	}
}

// Requests for a host with a secret are checked for other credentials, so they must not pass under another name.
func TestAHostWithASecretIsReachedOnlyByItsOwnName(t *testing.T) {
	server := newEcho(t, "")
	secret := intercept.Secret{Secret: must(rule.ParseSecret(fmt.Sprint("TOKEN=b.test:", server.port)))}
	l := newLab(t, Config{
		Allow:     rules("a.test:* b.test:* two.test:* 127.0.0.1:*"),
		Inspector: intercept.New(must(intercept.NewAuthority()), nil, []intercept.Secret{secret}),
	})
	for host, want := range map[string]bool{"two.test": true, "b.test": false} {
		if got := say(must(l.dial("a.test", server.port)), get(host)); (got == get(host)) != want {
			t.Errorf("Host %s: got %q", host, got)
		}
	}
	l.wantRefusal("it has a secret")
}

func TestStatedPort(t *testing.T) {
	server := newEcho(t, "")
	l := newLab(t, Config{Allow: rules("a.test:* b.test:8080 127.0.0.1:*")})
	for host, want := range map[string]bool{
		"b.test:8080": true, "b.test:8081": false, "b.test": false, "192.0.2.1": false,
	} {
		if got := say(must(l.dial("a.test", server.port)), get(host)); (got == get(host)) != want {
			t.Errorf("Host %s: got %q", host, got)
		}
	}
}

func TestServerSpeaksFirst(t *testing.T) {
	l, server := webLab(t), newEcho(t, "hi")
	for host, want := range map[string]bool{"a.test": true, "evil.test": false} {
		conn := must(l.dial("a.test", server.port))
		if got := hear(conn, 2); got != "hi" {
			t.Fatalf("the greeting is %q", got)
		}
		if got := say(conn, get(host)); (got == get(host)) != want {
			t.Errorf("after the early dial, %s got %q", host, got)
		}
	}
}

func TestUnfinishedFirstLine(t *testing.T) {
	l, server := webLab(t), newEcho(t, "")
	for rest, want := range map[string]bool{"pong": true, get("a.test"): true, get("evil.test"): false} {
		conn := must(l.dial("a.test", server.port))
		if got := say(conn, "ping"); got != "ping" {
			t.Fatalf("got %q", got)
		}
		if got := say(conn, rest); (got == rest) != want {
			t.Errorf("then %q got %q", rest, got)
		}
	}
}

func TestHalfCloseBeforeTheDial(t *testing.T) {
	l, server := webLab(t), newEcho(t, "hi")
	for _, text := range []string{"", "ping", get("a.test")} {
		conn := must(l.dial("a.test", server.port)).(*net.TCPConn)
		must(io.WriteString(conn, text))
		_ = conn.CloseWrite()
		if got, err := io.ReadAll(conn); string(got) != "hi"+text || err != nil {
			t.Errorf("%q got %q, %v", text, got, err)
		}
	}
}

func TestBounds(t *testing.T) {
	l, server := webLab(t), newEcho(t, "")
	long := "GET / HTTP/1.1\r\nX: " + strings.Repeat("x", 40<<10) + "\r\n\r\n"
	passes := func(text string) bool {
		conn := must(l.dial("a.test", server.port))
		defer conn.Close()
		return say(conn, text) == text
	}
	l.gate.connections.Add(maxConnections)
	if passes("ping\n") {
		t.Error("a connection passed the bound")
	}
	l.wantRefusal("connections are open")
	l.gate.connections.Add(-maxConnections)

	l.gate.held.Add(maxHeld)
	if passes(long) || !passes(get("a.test")) {
		t.Error("with no memory to spare, only the short request must pass")
	}
	l.gate.held.Add(-maxHeld)
	if !passes(long) {
		t.Error("the long request failed with memory to spare")
	}
}
