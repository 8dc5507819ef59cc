package rule

import (
	"net/netip"
	"strings"
	"testing"
)

func rules(t testing.TB, list string) (out []Rule) {
	t.Helper()
	for s := range strings.FieldsSeq(list) {
		r, err := Parse(s)
		if err != nil {
			t.Fatal(err)
		}
		out = append(out, r)
	}
	return out
}

var spellings = map[string]string{
	" A.Test. ":                "a.test",
	"a.test.:22":               "a.test:22",
	"a.test:*":                 "a.test:*",
	"a.test/":                  "a.test",
	"*.A.test":                 "*.a.test",
	".a.test:8":                ".a.test:8",
	"head|get A.test":          "GET|HEAD a.test/**",
	"https://a.test/X/*":       "a.test:443/X/*",
	"PUT [::1]/x":              "PUT [::1]/x",
	"my_db":                    "my_db",
	"BÜCHER.test":              "xn--bcher-kva.test",
	"*.bücher。test":            "*.xn--bcher-kva.test",
	"https://a.test/":          "a.test:443",
	"HTTP://a.test":            "a.test:80",
	"https://*.a.test":         "*.a.test:443",
	"https://a.test:8443/":     "a.test:8443",
	"ssh://git@a.test":         "a.test:22",
	"http://[2001:db8::1]/":    "[2001:db8::1]:80",
	"192.0.2.7/32:5432":        "192.0.2.7:5432",
	"10.0.0.0/8:443":           "10.0.0.0/8:443",
	"0.0.0.0/0:*":              "0.0.0.0/0:*",
	"[2001:DB8::1]":            "2001:db8::1",
	"2001:db8::/32":            "2001:db8::/32",
	"2001:db8::/32:443":        "[2001:db8::/32]:443",
	"[2001:db8::]/32:443":      "[2001:db8::/32]:443",
	"[::ffff:192.0.2.7]:1":     "192.0.2.7:1",
	"[::ffff:192.0.2.0/120]:*": "192.0.2.0/24:*",
}

func TestParse(t *testing.T) {
	for in, want := range spellings {
		if r, err := Parse(in); err != nil || r.String() != want {
			t.Errorf("Parse(%q) = %q, %v; want %q", in, r, err, want)
		}
	}
}

func TestParseRefuses(t *testing.T) {
	for want, inputs := range map[string][]string{
		"--net full":       {"*", "*:443"},
		"--host-port 3000": {"localhost:3000", "http://LOCALHOST:3000/", "app.localhost:3000"},
		"--host-port PORT": {"localhost"},
		"a preset cannot":  {"@npm"},
		"a query":          {"https://a.test?q=secret", "a.test/x?q=secret"},
		"the path has":     {"a.test/x/../y", "a.test/%zz"},
		"whole segments":   {"a.test/x**"},
		"takes no method":  {"GET 10.0.0.0/8"},
		"commas":           {"a.test b.test", "GTE a.test"},
		"usual spelling":   {"0x7f.1", "2130706433", "127.1", "010.0.0.1", "1.2.3.4.", "a.0x", "１２７.0.0.1"},
		"not a host name": {
			"", ".", "a..test", "a.test..", "-a.test", "a$b", "fe80::1%eth0", strings.Repeat("a", 64),
		},
		"from 1 to 65535":       {"a.test:0", "a.test:65536", "a.test:+1", "a.test:1-2"},
		"no port":               {"a.test:"},
		"leading labels":        {"a.*.test", "*a.test", "*.*"},
		"takes no wildcard":     {"*.192.0.2.7"},
		"write 10.0.0.0/8":      {"10.1.2.3/8"},
		"not an address prefix": {"10.0.0.0/33"},
		"brackets":              {"[a.test]", "[::1", "[::1]x"},
		"password":              {"https://me:secret@a.test"},
		"scheme":                {"gopher://a.test"},
	} {
		for _, in := range inputs {
			_, err := Parse(in)
			if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
				t.Errorf("Parse(%q): %v; want an error with %q and no secret", in, err, want)
			}
		}
	}
}

func FuzzParse(f *testing.F) {
	for in := range spellings {
		f.Add(in)
	}
	f.Fuzz(func(t *testing.T, in string) {
		if r, err := Parse(in); err == nil {
			var back Rule
			text, _ := r.MarshalText()
			if err := back.UnmarshalText(text); err != nil || back != r {
				t.Errorf("%q became %q, then %q, %v", in, text, back, err)
			}
		}
		if target, err := ParseAuthority(in); err == nil && !target.IsLoopback() {
			if r, err := Parse(target.Rule().String()); err != nil || r != target.Rule() {
				t.Errorf("the rule for %q reads back as %q, %v", in, r, err)
			}
		}
	})
}

func TestParseTarget(t *testing.T) {
	for in, want := range map[string]string{
		"A.test.":             "a.test:443",
		"localhost:3000":      "localhost:3000",
		"http://a.test/x?y=z": "a.test:80",
		"[::ffff:1.2.3.4]:22": "1.2.3.4:22",
		"2001:db8::1":         "[2001:db8::1]:443",
		"*.a.test":            "",
		"a.test:*":            "",
		"10.0.0.0/8":          "",
	} {
		got, err := ParseTarget(in)
		if (err != nil) != (want == "") || err == nil && got.String() != want {
			t.Errorf("ParseTarget(%q) = %v, %v; want %q", in, got, err, want)
		}
	}
}

func TestWireNamesAreASCII(t *testing.T) {
	for name, valid := range map[string]bool{
		"K.test": true, "\u212a.test": false, "k.test\x00": false, "k\\.test": false,
	} {
		_, nameErr := CanonicalName(name)
		_, authorityErr := ParseAuthority(name)
		if (nameErr == nil) != valid || (authorityErr == nil) != valid {
			t.Errorf("%q: %v, %v; want valid = %v", name, nameErr, authorityErr, valid)
		}
	}
}

func TestCheckTenant(t *testing.T) {
	host := []netip.Addr{netip.MustParseAddr("10.1.0.0")}
	for _, c := range []struct{ ceiling, pass, fail string }{
		{
			"", "a.test *.test:* 10.1.0.0/16 10.1.0.1 2001:db8::/48",
			"10.0.0.0/15 2001:db8::/47 10.1.0.0 127.0.0.1 127.0.0.0/16 ::1 169.254.0.0/16 224.0.0.1 0.0.0.0 " +
				"fd00:ec2::254 64:ff9b::7f00:1",
		},
		{"*.a.test", "x.a.test:443 .x.a.test *.a.test:80", "a.test .a.test xa.test x.a.test:22 x.a.test:* 192.0.2.1"},
		{".a.test:*", "a.test:22 *.a.test .a.test:*", "test *.test"},
		{"a.test:443", "a.test:443", "a.test x.a.test:443"},
		{"0.0.0.0/0:*", "10.0.0.0/8 126.0.0.0/7", "a.test 127.0.0.1 127.0.0.0/8 10.1.0.0 169.254.7.7 ::/0"},
		{"127.0.0.0/8:80 10.1.0.0", "127.0.0.1:80 10.1.0.0:443", "127.0.0.1 10.1.0.0/31"},
	} {
		for list, want := range map[string]bool{c.pass: true, c.fail: false} {
			for _, r := range rules(t, list) {
				if err := CheckTenant(r, rules(t, c.ceiling), host); (err == nil) != want {
					t.Errorf("%s under ceiling %q: %v; want accepted = %v", r, c.ceiling, err, want)
				}
			}
		}
	}
}
