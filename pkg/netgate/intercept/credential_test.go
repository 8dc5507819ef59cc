package intercept

import (
	"encoding/base64"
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
		{true, "/", []string{"X_API_KEY", "other"}},
		{true, "/?a=b;%6bey=other", nil},
		{true, "/?access_token=other", []string{"Authorization", "Bearer stand-in-1"}},
	} {
		r := request("GET", c.path, nil, c.header...)
		if reason := otherAccount(secrets, target, r); (reason != "") != c.refused {
			t.Errorf("%s with %q: the reason is %q", c.path, c.header, reason)
		}
		if otherAccount(issuing, target, r)+otherAccount(secrets, rule.Target{Name: "b.test", Port: 443}, r) != "" {
			t.Errorf("%s with %q is refused where any credential may go", c.path, c.header)
		}
	}
}
