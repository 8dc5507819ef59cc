package intercept

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
)

func TestOtherAccount(t *testing.T) {
	basic := func(login string) string { return "Basic " + base64.StdEncoding.EncodeToString([]byte(login)) }
	issuing := []Secret{{Secret: must(rule.ParseSecret("K=a.test+tokens")), StandIn: "stand-in-1"}}
	for _, c := range []struct {
		refused bool
		path    string
		header  []string
	}{
		{false, "/?q=other&key=", nil},
		{false, "/", []string{"Authorization", "Bearer stand-in-1", "X-Api-Key", "stand-in-1", "Accept", "other"}},
		{false, "/", []string{"Authorization", basic("me:stand-in-1")}},
		{false, "/", []string{"Authorization", basic("stand-in-1:")}},
		{true, "/", []string{"Authorization", "Bearer other", "X-Api-Key", "stand-in-1"}},
		{true, "/", []string{"Authorization", "Bearer other stand-in-1"}},
		{true, "/", []string{"Authorization", "Bearer other,stand-in-1"}},
		{true, "/", []string{"Authorization", basic("stand-in-1:other")}},
		{false, "/", []string{"Authorization", basic("x-access-token:stand-in-1")}},
		{false, "/", []string{"Authorization", basic("sk-anna.longer-name@example.com:stand-in-1")}},
		{false, "/", []string{"Authorization", basic("AC" + strings.Repeat("0f", 16) + ":stand-in-1")}},
		{true, "/", []string{"Authorization", basic(strings.Repeat("0f", 20) + ":stand-in-1")}},
		{true, "/", []string{"Authorization", basic("glpat-" + strings.Repeat("x", 20) + ":stand-in-1")}},
		{false, "/", []string{"Cookie", "session=stand-in-1"}},
		{true, "/", []string{"Cookie", "session=other"}},
		{true, "/", []string{"X_API_KEY", "other"}},
		{true, "/?a=b;%6bey=other", nil},
		{true, "/?access_token=other", []string{"Authorization", "Bearer stand-in-1"}},
	} {
		r := request("GET", c.path, nil, c.header...)
		if reason := otherAccount(secrets, &jar{}, target, r); (reason != "") != c.refused {
			t.Errorf("%s with %q: the reason is %q", c.path, c.header, reason)
		}
		r, elsewhere := request("GET", c.path, nil, c.header...), rule.Target{Name: "b.test", Port: 443}
		if otherAccount(issuing, &jar{}, target, r)+otherAccount(secrets, &jar{}, elsewhere, r) != "" {
			t.Errorf("%s with %q is refused where any credential may go", c.path, c.header)
		}
	}
}

func TestOnlyAHostsOwnCookiesReachIt(t *testing.T) {
	for _, h2 := range []bool{false, true} {
		inspected, direct := inspect(t, h2, func(w http.ResponseWriter, r *http.Request) {
			w.Header()["Set-Cookie"] = []string{`cdn="abc"; Path=/; Secure`, "echo=1.made-up-value"}
			fmt.Fprint(w, "got ", r.Header.Get("Cookie"), ".")
		})
		for _, c := range []struct {
			client            *http.Client
			key, cookie, want string
		}{
			{direct, "", "session=other", "got session=other."},
			{inspected, "", "cdn=abc", "its Cookie holds another credential"},
			{inspected, "", "", "got ."},
			{inspected, "", "cdn=abc; echo=1.stand-in-1", "got cdn=abc; echo=1.made-up-value."},
			{inspected, "", "cdn=abc; session=other", "its Cookie holds another credential"},
			{inspected, "stand-in-1", `session=other; cdn="abc"; cdn=other`, `got cdn="abc".`},
		} {
			response, err := c.client.Do(request("GET", "/", nil, "X-Api-Key", c.key, "Cookie", c.cookie))
			if err != nil {
				t.Fatal(err)
			}
			if got := string(must(io.ReadAll(response.Body))); !strings.Contains(got, c.want) {
				t.Errorf("%q with the key %q: %s", c.cookie, c.key, got)
			}
			response.Body.Close()
		}
	}
}

func TestAJarIsBoundedAndKeepsHostsApart(t *testing.T) {
	var j jar
	isKnown := func(host, pair string) bool {
		return !j.dropOthers(host, http.Header{"Cookie": {pair}}, func(string) bool { return false })
	}
	for i := range 3 * maxCookies {
		j.remember("a.test", http.Header{"Set-Cookie": {fmt.Sprint("n=", i)}})
		if !isKnown("a.test", "n=0") {
			t.Fatalf("a cookie in use is forgotten after %d others", i)
		}
	}
	if isKnown("a.test", "n=1") || isKnown("b.test", "n=0") {
		t.Error("it knows an idle cookie, or another host's")
	}
}
