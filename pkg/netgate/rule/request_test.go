package rule

import (
	"net/url"
	"path"
	"strings"
	"testing"
)

func commaRules(t testing.TB, list string) (out []Rule) {
	t.Helper()
	for s := range strings.FieldsFuncSeq(list, func(c rune) bool { return c == ',' }) {
		r, err := Parse(s)
		if err != nil {
			t.Fatal(err)
		}
		out = append(out, r)
	}
	return out
}

var aTest = Target{Name: "a.test", Port: 443}

func TestRequest(t *testing.T) {
	for _, c := range []struct{ allow, deny, pass, fail string }{
		{
			"GET|HEAD a.test/acme/**", "", "GET /acme,HEAD /acme/,GET /acme/x/y,GET /%61cme/@s%2fp,GET /acme//x",
			`POST /acme/x,get /acme,GET /acmex,GET /ACME,GET //acme,GET /acme%2fx,GET /acme/../o,GET /acme/%2E%2e/o,` +
				`GET /acme/..%2fo,GET /acme/..;/o,GET /acme/%252e%252e/o,` +
				`GET /acme/..\o,GET /acme/%c0%ae,GET /acme/%00,GET *`,
		},
		{
			"a.test/*/*.git/**/up", "", "POST /a/b.git/up,PUT /a/b.git/c/d/up",
			"POST /a/b/up,POST /a%2fc/b.git/up,POST /a/b.git/up/x",
		},
		{
			"a.test", "POST a.test/admin/**", "GET /admin,POST /administer,GET /x/../y",
			"POST /admin,post /admin,POST /ADMIN/,POST //admin,POST /%61dmin,POST /admin;x/y,POST /admin%2fx," +
				"POST /x/../admin",
		},
		{
			"a.test/repo/**,a.test/one/*/up", "a.test/repo/private/**", "GET /repo/./Packages,GET /repo/././x",
			"GET /./repo/x,GET /one/./up,GET /repo/./private/x,GET /repo/././private,GET /repo/./../x,GET " +
				"/repo/%2e/x," +
				"GET /repo/.;/x,GET /repo/.//private",
		},
		{"GET a.test,a.test:80", "", "GET /x/../y", "PUT /"},
	} {
		p := NewPolicy(commaRules(t, c.allow), commaRules(t, c.deny))
		for list, want := range map[string]bool{c.pass: true, c.fail: false} {
			for request := range strings.SplitSeq(list, ",") {
				method, path, _ := strings.Cut(request, " ")
				if d := p.Request(aTest, nil, method, path); d.Allowed != want || !p.Inspects(aTest, nil) {
					t.Errorf("allow %q, deny %q: %s: %+v", c.allow, c.deny, request, d)
				}
			}
		}
	}
	if NewPolicy(commaRules(t, "GET a.test/x,.test"), nil).Inspects(aTest, nil) {
		t.Error("a host that is allowed whole is inspected")
	}
}

func TestTenantStaysUnderNarrowCeiling(t *testing.T) {
	ceiling := commaRules(t, "GET|HEAD a.test/acme/**")
	for list, want := range map[string]bool{
		"GET a.test/acme,GET|HEAD a.test/acme/x/**":                               true,
		"a.test,a.test/acme/**,GET a.test,GET|PUT a.test/acme/x,GET a.test/acme*": false,
	} {
		for _, r := range commaRules(t, list) {
			if err := CheckTenant(r, ceiling, nil); (err == nil) != want {
				t.Errorf("%s: %v; want accepted = %v", r, err, want)
			}
		}
	}
}

// Whatever passes must stay within the rules on a server that decodes and cleans.
func FuzzRequest(f *testing.F) {
	for _, seed := range []string{"/acme/x", "/acme/%2e%2e/y", "/acme//private/", "/acme/a%2fb;c"} {
		f.Add(seed)
	}
	p := NewPolicy(commaRules(f, "a.test/acme/**"), commaRules(f, "a.test/acme/private/**"))
	f.Fuzz(func(t *testing.T, raw string) {
		decoded, _ := url.PathUnescape(raw)
		read := path.Clean(decoded) + "/"
		if p.Request(aTest, nil, "GET", raw).Allowed &&
			(!strings.HasPrefix(read, "/acme/") || strings.HasPrefix(read, "/acme/private/")) {
			t.Errorf("%q passes, and leads to %q", raw, read)
		}
	})
}

func FuzzParseSecret(f *testing.F) {
	for _, seed := range []string{"K=a.test", "K=http://[::1]:8/", "K=localhost:3", "K=*.a"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, in string) {
		if s, err := ParseSecret(in); err == nil {
			if back, err := ParseSecret(s.String()); err != nil || back != s {
				t.Errorf("%q became %v, then %v, %v", in, s, back, err)
			}
		}
	})
}
