package dns

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"
)

func FuzzHosts(f *testing.F) {
	f.Add("192.0.2.1 A.test. b # c\n::ffff:192.0.2.2\tb\nnonsense here\n# 192.0.2.3 d")
	f.Fuzz(func(t *testing.T, text string) {
		h := parseHosts(strings.NewReader(text))
		for name, addrs := range h.addrs {
			for _, addr := range addrs {
				if addr.Is4In6() || strings.ContainsAny(name, "# \t\n") || !slices.Contains(h.names[addr], name) {
					t.Errorf("%q leads to %s, whose names are %q", name, addr, h.names[addr])
				}
			}
		}
	})
}

func FuzzQuery(f *testing.F) {
	f.Add(must(new(dns.Msg).SetQuestion("a.test.", dns.TypeA).Pack()))
	f.Add(must(new(dns.Msg).SetQuestion("b.test.", dns.TypeA).SetEdns0(4096, true).Pack()))
	s := Server{
		Admit:    func(name string) (netip.Addr, bool) { return netip.MustParseAddr("198.19.0.1"), name == "a.test." },
		Upstream: NewResolver(Uplink{Shared: true}),
	}
	f.Fuzz(func(t *testing.T, packet []byte) {
		query := new(dns.Msg)
		if query.Unpack(packet) != nil {
			return
		}
		if s.Upstream.claim(query) {
			t.Errorf("the gate would forward %v as its own", query)
		}
		reply := s.answer(query)
		if reply.Id != query.Id ||
			len(reply.Answer) > 0 && query.Question[0].Name != "a.test." {
			t.Errorf("%v is answered with %v", query, reply)
		}
	})
}
