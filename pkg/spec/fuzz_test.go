package spec

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"testing"
)

func FuzzPublished(f *testing.F) {
	for _, s := range []string{"3000", "80:3000", "0.0.0.0:80:3000", "[::1]:80:3000", ":3000", "0:1", "a.test:1:2"} {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		p, err := parsePublished(s)
		if err != nil {
			return
		}
		if again, err := parsePublished(p.String()); err != nil || again != p {
			t.Errorf("%q is %v, which reads back as %v, %v", s, p, again, err)
		}
		if strings.Count(s, ":") < 2 && !p.Host.Addr().IsLoopback() {
			t.Errorf("%q names no address, and is published on %s", s, p.Host)
		}
	})
}

// However a password is written, it is not shown; encoded, it arrives whole.
func FuzzProxy(f *testing.F) {
	for _, password := range []string{"plain", "a/b", "1/b", "a#b", "100%", "a@b:c", "a\nb", "://"} {
		f.Add(password)
	}
	f.Fuzz(func(t *testing.T, password string) {
		const mark = "pa55"
		password = mark + password
		p, err := parseProxy("http://me:" + password + "@proxy.test:3128")
		encoded, _ := json.Marshal(p)
		if shown := fmt.Sprint(p, err, string(encoded)); strings.Contains(shown, mark) {
			t.Errorf("the password is in %s", shown)
		}
		p, err = parseProxy(url.UserPassword("me", password).String() + "@proxy.test:3128")
		if want := (Proxy{Address: "proxy.test:3128", Credentials: "me:" + password}); err != nil || p != want {
			t.Errorf("got %#v, %v", p, err)
		}
	})
}

// A tenant's text goes through the parser of every key that it may set.
func FuzzAnnotation(f *testing.F) {
	for _, k := range keys {
		for _, text := range []string{"1", "64m", "a.test,@github", "full"} {
			f.Add(k.Name, text)
		}
	}
	f.Fuzz(func(t *testing.T, key, text string) {
		src := Sources{Annotations: map[string]string{annotationPrefix + key: text}}
		p, _, err := Resolve(DoorEngine, src, Host{Memory: 8 * GiB, CPUs: 2})
		if err == nil && (p.Net == NetFull || p.NoGate || p.KeepRoot || p.Proxy != Proxy{} ||
			len(p.Publish)+len(p.HostPorts)+len(p.Mounts) > 0) {
			t.Errorf("%s=%q gives %+v", key, text, p)
		}
	})
}
