package netgate

import (
	"strings"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
)

func TestNoProxy(t *testing.T) {
	proxied := Upstream{
		Proxy:   must(rule.ParseTarget("proxy.test:3128")),
		NoProxy: "a.test, .b.test,c.test:22 10.0.0.0/8\tD.test. *.e.test",
	}.selector()
	for target, want := range map[string]bool{
		"a.test": false, "x.a.test": false, "xa.test": true, "b.test": false, "x.b.test": false,
		"c.test:22": false, "c.test": true, "10.1.2.3": false, "192.0.2.1": true, "127.0.0.1": false,
		"d.test": false, "x.e.test": false, "e.test": true,
	} {
		if got := proxied(must(rule.ParseTarget(target))); got != want {
			t.Errorf("%s: proxied is %v", target, got)
		}
	}
}

func FuzzProxyAnswer(f *testing.F) {
	for _, head := range []string{
		"HTTP/1.1 200 OK\r\n\r\n", "HTTP/1.0 200\nContent-Length: 5\n\n", "HTTP/1.1 407 me:pw\r\n\r\n",
		"SSH-2.0\r\n\r\n", "",
		"HTTP/1.1 200 OK\r\nX: " + strings.Repeat("x", maxProxyAnswer) + "\r\n\r\n",
	} {
		f.Add(head + "220 ready\r\n\r\n")
	}
	f.Fuzz(func(t *testing.T, stream string) {
		r := strings.NewReader(stream)
		err := readProxyAnswer(r)
		head := stream[:len(stream)-r.Len()]
		lines := strings.ReplaceAll(head, "\r\n", "\n")
		switch {
		case len(head) > maxProxyAnswer:
			t.Errorf("it read %d bytes", len(head))
		case err != nil && strings.Contains(err.Error(), "me:pw"):
			t.Errorf("the error repeats the proxy: %v", err)
		case err == nil && (!strings.Contains(head, " 2") || strings.Index(lines, "\n\n") != len(lines)-2):
			t.Errorf("it took %q for the whole of a success", head)
		}
	})
}
