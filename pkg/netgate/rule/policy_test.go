package rule

import (
	"flag"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func init() { _ = flag.Set("rapid.seed", "1") } // the command line overrides it

func TestPolicy(t *testing.T) {
	host := []netip.Addr{netip.MustParseAddr("::ffff:203.0.113.9"), netip.MustParseAddr("127.0.0.1")}
	const guarded = "127.0.0.1 ::1 0.0.0.0 :: 169.254.169.254 fe80::1 224.0.0.1 ff02::1 255.255.255.255 203.0.113.9 " +
		"100.100.100.200 168.63.129.16 fd00:ec2::254 ::ffff:127.0.0.1 ::127.0.0.1 64:ff9b::a9fe:a9fe 2002:7f00:1:: " +
		"64:ff9b::cb00:7109"
	const private = "10.0.0.1 172.31.0.1 192.168.0.1 100.64.0.1 fd12::1 64:ff9b::a00:1"
	const public = "192.0.2.1 198.18.0.7 198.19.0.7 2001:db8::1 64:ff9b::c000:201"
	// With name set, pass and fail are what that name resolves to.
	for _, c := range []struct{ allow, deny, name, pass, fail string }{
		{allow: "a.test", pass: "a.test. A.TEST a.test:80", fail: "xa.test a.test.b.test x.a.test a.test:22"},
		{allow: "*.a.test:22", pass: "x.a.test:22 x.y.a.test:22", fail: "a.test:22 xa.test:22 x.a.test"},
		{
			allow: ".test:*", deny: "a.test b.test:22", pass: "test xa.test a.test.b.test b.test",
			fail: "A.TEST. a.test:9 b.test:22",
		},
		{allow: "0.0.0.0/0 ::/0", pass: public + " " + private, fail: guarded + " a.test 192.0.2.1:22"},
		{
			allow: "127.0.0.0/8 169.254.7.0/24 203.0.113.0/24", pass: "127.0.0.1 169.254.7.7 203.0.113.8",
			fail: "203.0.113.9",
		},
		{allow: "203.0.113.9", pass: "203.0.113.9", fail: "203.0.113.8"},
		{allow: "a.test", name: "a.test", pass: public + " " + private, fail: guarded},
		{allow: ".a.test", name: "a.test", pass: private, fail: guarded},
		{allow: "*.test", name: "a.test", pass: public, fail: guarded + " " + private},
		{
			allow: "*.test:* 10.0.0.0/8:5 127.0.0.1:5", name: "a.test", pass: "10.0.0.1:5 127.0.0.1:5",
			fail: "10.0.0.1 127.0.0.1",
		},
		{
			allow: "a.test", deny: "192.0.2.0/24", name: "a.test", pass: "198.51.100.1",
			fail: "192.0.2.1 64:ff9b::c000:201",
		},
	} {
		p := NewPolicy(rules(t, c.allow), rules(t, c.deny))
		for list, want := range map[string]bool{c.pass: true, c.fail: false} {
			for s := range strings.FieldsSeq(list) {
				target, err := ParseTarget(s)
				if err != nil {
					t.Fatal(err)
				}
				d := p.Connect(target, host)
				if c.name != "" {
					target.Name = c.name
					d = p.Resolved(target, host)
				}
				if d.Allowed != want {
					t.Errorf("allow %q, deny %q: %s %s: %+v", c.allow, c.deny, c.name, s, d)
				}
			}
		}
	}
}

// The generators draw from a small world, so that rules and targets often meet.
var (
	somePorts = []uint16{22, 80, 443, 9}
	anyName   = rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "ab"}), 1, 3),
		func(labels []string) string { return strings.Join(labels, ".") })
	anyAddr = rapid.Map(rapid.SampledFrom([]string{"192.0.2.1", "192.0.2.200", "10.0.0.1", "127.0.0.1", "2001:db8::1"}),
		netip.MustParseAddr)
	anyRule = rapid.Custom(func(t *rapid.T) Rule {
		host := rapid.SampledFrom([]string{"", "*.", "."}).Draw(t, "scope") + anyName.Draw(t, "name")
		if rapid.Bool().Draw(t, "is address") {
			a := anyAddr.Draw(t, "address")
			host = netip.PrefixFrom(a, rapid.IntRange(0, a.BitLen()).Draw(t, "bits")).Masked().String()
		}
		r, err := Parse(host + rapid.SampledFrom([]string{"", ":*", ":22", ":80", ":443"}).Draw(t, "port"))
		if err != nil {
			t.Fatal(err)
		}
		return r
	})
	anyRules  = rapid.SliceOfN(anyRule, 0, 12)
	anyTarget = rapid.Custom(func(t *rapid.T) Target {
		port := rapid.SampledFrom(somePorts).Draw(t, "port")
		if rapid.Bool().Draw(t, "is address") {
			return Target{Addr: anyAddr.Draw(t, "address"), Port: port}
		}
		return Target{Name: anyName.Draw(t, "name"), Port: port}
	})
)

// slowAllows is the obvious matcher.
func slowAllows(allow, deny []Rule, t Target) bool {
	matches := func(r Rule, bare bool) bool {
		host := r.prefix.Contains(t.Addr) || r.apex && t.Name == r.name ||
			r.below && strings.HasSuffix(t.Name, "."+r.name)
		return host && (r.anyPort || r.port == t.Port || r.port == 0 && bare)
	}
	return !slices.ContainsFunc(deny, func(r Rule) bool { return matches(r, true) }) &&
		slices.ContainsFunc(allow, func(r Rule) bool {
			return matches(r, t.Port == 80 || t.Port == 443) && (!t.Addr.IsLoopback() || r.prefix.Bits() >= 8)
		})
}

func TestPolicyAgreesWithSlowMatcher(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		allow, deny := anyRules.Draw(t, "allow"), anyRules.Draw(t, "deny")
		p := NewPolicy(allow, deny)
		for _, target := range rapid.SliceOfN(anyTarget, 30, 30).Draw(t, "targets") {
			d := p.Connect(target, nil)
			if d.Allowed != slowAllows(allow, deny, target) {
				t.Fatalf("%v: %+v", target, d)
			}
			if d.Missing != (Rule{}) && !slowAllows(append(allow, d.Missing), deny, target) {
				t.Fatalf("%v: adding %v does not help", target, d.Missing)
			}
			if target.Name == "" {
				continue
			}
			want := slices.ContainsFunc(somePorts, func(port uint16) bool {
				return slowAllows(allow, deny, Target{Name: target.Name, Port: port})
			})
			if d := p.Lookup(target.Name); d.Allowed != want {
				t.Fatalf("lookup of %s: %+v", target.Name, d)
			}
		}
	})
}

func TestTenantStaysUnderCeiling(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ceiling := rapid.SliceOfN(anyRule, 1, 12).Draw(t, "ceiling")
		accepted := slices.DeleteFunc(anyRules.Draw(t, "tenant"), func(r Rule) bool {
			return CheckTenant(r, ceiling, nil) != nil
		})
		for _, target := range rapid.SliceOfN(anyTarget, 30, 30).Draw(t, "targets") {
			if slowAllows(accepted, nil, target) && !slowAllows(ceiling, nil, target) {
				t.Fatalf("%v reaches %v", accepted, target)
			}
		}
	})
}

func BenchmarkConnect(b *testing.B) {
	for _, n := range []int{10, 1000, 10000} {
		var list []Rule
		for i := range n / 2 {
			list = append(list, rules(b, fmt.Sprintf("*.h%d.test 10.%d.%d.0/24", i, i/256, i%256))...)
		}
		p := NewPolicy(list, nil)
		target := Target{Name: "x.h3.test", Addr: netip.MustParseAddr("10.0.3.1"), Port: 443}
		b.Run(fmt.Sprint(n, " rules"), func(b *testing.B) {
			for b.Loop() {
				p.Resolved(target, nil)
			}
		})
	}
}
