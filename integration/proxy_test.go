package integration

import (
	"encoding/base64"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

const (
	proxyPassword = "pa55/word"
	proxyURL      = "http://me:pa55%2Fword@proxy.test:3128" // gitleaks:allow
)

// companyProxy takes every name to the lab's web servers, for one account.
type companyProxy struct {
	mu    sync.Mutex
	asked []string
}

func serveProxy(t *testing.T) *companyProxy {
	p := &companyProxy{}
	server, l := &http.Server{Handler: p}, lab.Listen(t, ":3128")
	go func() { _ = server.Serve(l) }() // until the test ends
	t.Cleanup(func() { server.Close() })
	return p
}

func (p *companyProxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte("me:"+proxyPassword)) {
		w.WriteHeader(http.StatusProxyAuthRequired)
		return
	}
	p.mu.Lock()
	p.asked = append(p.asked, r.Method+" "+r.RequestURI)
	p.mu.Unlock()
	var server net.Conn
	if lab.InServers(func() (err error) {
		server, err = net.Dial("tcp", net.JoinHostPort(lab.WebAddr, r.URL.Port()))
		return err
	}) != nil {
		w.WriteHeader(http.StatusBadGateway)
		return
	}
	defer server.Close()
	client, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer client.Close()
	_, _ = io.WriteString(client, "HTTP/1.1 200 Connection established\r\n\r\n")
	go func() {
		_, _ = io.Copy(server, client)
		server.Close()
	}()
	_, _ = io.Copy(client, server)
}

// wasAsked checks the requests since the last call.
func (p *companyProxy) wasAsked(t *testing.T, want ...string) {
	t.Helper()
	p.mu.Lock()
	defer p.mu.Unlock()
	if !slices.Equal(p.asked, want) {
		t.Errorf("the proxy was asked %q, not %q", p.asked, want)
	}
	p.asked = nil
}

func TestCompanyProxy(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		proxy, behind := serveProxy(t), u.With("HTTPS_PROXY="+proxyURL)
		const fetch = "curl -fsS https://a.test"
		u.Sandbox(fetch, "--allow", "a.test", "--upstream-proxy", proxyURL).OK().Prints(lab.Hello("a.test"))
		proxy.wasAsked(t, "CONNECT a.test:443")

		// Only the proxy knows missing.a.test, and on port 25 the server speaks first.
		behind.With("no_proxy=b.test").Sandbox(
			`curl -fsS https://missing.a.test https://b.test && bash -c 'head -n1 </dev/tcp/a.test/25'`, "--allow",
			"*.a.test,b.test,a.test:25",
		).OK().Prints(lab.Hello("missing.a.test") + lab.Hello("b.test") + lab.Greeting)
		proxy.wasAsked(t, "CONNECT missing.a.test:443", "CONNECT a.test:25")

		behind.Sandbox("curl -fsS https://a.test/in", "--allow", "GET a.test/in").OK().Prints(lab.Hello("a.test"))
		proxy.wasAsked(t, "CONNECT a.test:443")

		port := lab.ServeOnHost(t, "127.0.0.1")
		behind.Sandbox("curl -fsS http://localhost:"+port, "--host-port", port).OK()
		behind.Sandbox(fetch, "--allow", "a.test", "--upstream-proxy", "none").OK()
		behind.Sandbox("curl -sS https://b.test || curl -sS https://private.a.test", "--allow", "*.a.test").Fails().
			Says("private address")
		u.Sandbox(fetch, "--allow", "a.test", "--upstream-proxy", "me:wrong@proxy.test:3128").Fails().Says("407").
			Omits("wrong")
		lab.Seen()
		u.Sandbox(fetch, "--allow", "a.test", "--upstream-proxy", "proxy.test:3129").Fails()
		unseen(t, lab.Seen().Of(lab.TCP)) // it does not go around a proxy that is down
		proxy.wasAsked(t)
	})
}

func TestProxyPasswordIsKept(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		proxy := serveProxy(t)
		background(t, u.With("HTTPS_PROXY="+proxyURL), "box", "--allow", "a.test")
		u.Run("exec", "box", "sh", "-c", "curl -fsS https://a.test && cat /proc/[0-9]*/environ; env").
			Shows(lab.Hello("a.test"), "HOME=/home/sandbox\x00", "HOME=/home/sandbox\n").Omits("pa55")
		proxy.wasAsked(t, "CONNECT a.test:443")
		u.Run("inspect", "--json", "box").OK().Shows("proxy.test:3128").Omits("pa55")
		u.NoLeak(u.StateRoot, "pa55", "proxy.test:3128")
		u.NoLeak("~/.local/share/aisb", "pa55", "a.test")
		u.With("HTTPS_PROXY=socks5://me:pa55@proxy.test:1080").Sandbox("echo ran").Exits(ownError).
			Says("--upstream-proxy none").Omits("pa55")
	})
}

func TestPullGoesThroughTheProxyWithoutAGate(t *testing.T) {
	u := lab.AsUser(t)
	r, proxy := serveRegistry(t, u), serveProxy(t)
	ref, _ := r.push(t, "task:1", busyboxImage(t))
	for _, net := range []string{"none", "full"} {
		u.With("HTTPS_PROXY=proxy.test:3129").Sandbox("true", "--image", ref, "--net", net).Exits(ownError).Says("3129")
		u.With("HTTPS_PROXY="+proxyURL).Sandbox("env", "--image", ref, "--net", net).OK().Omits("pa55")
		proxy.mu.Lock()
		if !slices.Contains(proxy.asked, "CONNECT "+r.host) {
			t.Errorf("net %s: the proxy was asked %q", net, proxy.asked)
		}
		proxy.asked = nil
		proxy.mu.Unlock()
		u.With("HTTPS_PROXY=socks5://proxy.test:1080").Sandbox("true", "--image", ref, "--net", net).OK()
		u.Run("image", "prune").OK()
	}
	u.Sandbox("true", "--image", ref, "--net", "full", "--upstream-proxy", proxyURL).Exits(ownError).Says("needs the gate")
	u.Sandbox("true", "--image", ref, "--net", "none", "--upstream-proxy", proxyURL).OK()
}
