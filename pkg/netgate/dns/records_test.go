package dns

import (
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/miekg/dns"
)

// relaying returns a Server that lists the names below a.test, and counts the queries that leave.
// The name server answers each with the given records.
func relaying(t *testing.T, records ...string) (s *Server, left *atomic.Int32) {
	w, left := newWorld(t), new(atomic.Int32)
	w.serve("192.0.2.53", func(out dns.ResponseWriter, query *dns.Msg) {
		left.Add(1)
		reply := newReply(query, dns.RcodeSuccess)
		reply.Compress = true
		for _, record := range records {
			reply.Answer = append(reply.Answer, must(dns.NewRR(record)))
		}
		_ = out.WriteMsg(reply)
	})
	table := NewTable(netip.MustParsePrefix("198.19.0.0/16"))
	isListed := func(name string) bool { return dns.IsSubDomain("a.test.", name) }
	return &Server{
		Admit: func(name string) (netip.Addr, bool) {
			if !isListed(name) {
				return netip.Addr{}, false
			}
			return table.Bind(strings.TrimSuffix(name, ".")), true
		},
		Name:     table.Name,
		Relays:   isListed,
		Upstream: NewResolver(Uplink{ResolvConf: file(t, "nameserver 192.0.2.53\n"), Dial: w.dial}),
	}, left
}

// received returns the code and the records of a reply, as a client reads them.
func received(t *testing.T, s *Server, name string, qtype uint16) string {
	var reply dns.Msg
	if err := reply.Unpack(must(s.answer(new(dns.Msg).SetQuestion(name, qtype)).Pack())); err != nil {
		t.Fatal(err)
	}
	text := dns.RcodeToString[reply.Rcode]
	for _, record := range reply.Answer {
		text += " " + record.String()
	}
	return strings.Join(strings.Fields(text), " ")
}

// onTheWire returns a record as received does.
func onTheWire(text string) string {
	var m dns.Msg
	must(0, m.Unpack(must((&dns.Msg{Answer: []dns.RR{must(dns.NewRR(text))}}).Pack())))
	return strings.Join(strings.Fields(m.Answer[0].String()), " ")
}

func TestRecordsAreRelayed(t *testing.T) {
	for _, data := range []string{
		// The name server compresses the names in these, by pointers into its own reply.
		"NS ns.real.a.test.",
		"CNAME www.real.a.test.",
		"SOA ns.real.a.test. me.real.a.test. 1 2 3 4 5",
		"MX 10 mail.real.a.test.",
		"PTR printer.real.a.test.",
		"MINFO me.real.a.test. you.real.a.test.",

		"SRV 1 2 7 db.real.a.test.",
		`TXT "one" "a \"quote\", a \\ and \200"`,
		`CAA 0 issue "ca.test"`,
		`CAA 0 issue "ca.test; account=corp\\\\me"`,
		"SSHFP 4 2 " + strings.Repeat("AB", 32),
		"TLSA 3 1 1 " + strings.Repeat("cd", 32),
		`NAPTR 1 2 "u" "E2U+sip" "!^(.*)$!sip:\\1@a.test!" .`,
		`URI 1 2 "https://a.test/x"`,
		"DS 1 13 2 " + strings.Repeat("EF", 32),
		`TYPE65280 \# 2 c00c`,
	} {
		t.Run(data, func(t *testing.T) {
			record := "real.a.test. 60 " + data
			qtype := must(dns.NewRR(record)).Header().Rrtype
			answer := []string{"x.a.test. 60 CNAME real.a.test.", record, "real.a.test. 60 A 192.0.2.1"}
			if qtype == dns.TypeCNAME {
				answer = []string{"x.a.test. 60 " + data}
			}
			s, left := relaying(t, answer...)
			if got := received(t, s, "b.test.", qtype); got != "NXDOMAIN" || left.Load() > 0 {
				t.Errorf("an unlisted name got %s, and %d queries left", got, left.Load())
			}
			if got, want := received(t, s, "X.a.test.", qtype), "NOERROR "+onTheWire("X.a.test. 60 "+data); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		})
	}
}

func TestWhatIsAnsweredWithoutALookup(t *testing.T) {
	s, left := relaying(t, "a.test. 60 HTTPS 1 . ipv4hint=192.0.2.1 ech=AAAA", "a.test. 60 SVCB 1 . ipv4hint=192.0.2.1")
	for _, c := range []struct {
		name  string
		qtype uint16
		want  string
	}{
		{"1.0.19.198.in-addr.arpa.", dns.TypePTR, "NXDOMAIN"},
		{"a.test.", dns.TypeA, "NOERROR a.test. 60 IN A 198.19.0.1"},
		{"1.0.19.198.IN-ADDR.arpa.", dns.TypePTR, "NOERROR 1.0.19.198.IN-ADDR.arpa. 60 IN PTR a.test."},
		{"1.0.19.198.in-addr.arpa.", dns.TypeTXT, "NOERROR"},
		{"1.0.19.198.", dns.TypePTR, "NXDOMAIN"},
		{"0.19.198.in-addr.arpa.", dns.TypePTR, "NXDOMAIN"},
		{"1.2.0.192.in-addr.arpa.", dns.TypePTR, "NXDOMAIN"},
		{"a.test.", dns.TypeAAAA, "NOERROR"},
		{"a.test.", dns.TypeHTTPS, "NOERROR"},
		{"a.test.", dns.TypeSVCB, "NOERROR"},
		{"a.test.", dns.TypeANY, "NOERROR a.test. 60 IN A 198.19.0.1"},
		{"a.test.", dns.TypeAXFR, "NOTIMP"},
		{"a.test.", dns.TypeTKEY, "NOTIMP"},
		{"localhost.", dns.TypeTXT, "NOERROR"},
	} {
		if got := received(t, s, c.name, c.qtype); got != c.want || left.Load() > 0 {
			t.Errorf("%s %s: got %s, and %d queries left", c.name, dns.Type(c.qtype), got, left.Load())
		}
	}
}
