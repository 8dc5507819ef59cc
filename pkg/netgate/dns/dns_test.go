package dns

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/net/ipv4"
	"pgregory.net/rapid"
)

func init() { _ = flag.Set("rapid.seed", "1") } // the command line overrides it

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func file(t *testing.T, content string) *os.File {
	f := must(os.Create(filepath.Join(t.TempDir(), "file")))
	t.Cleanup(func() { _ = f.Close() })
	must(f.WriteString(content))
	return f
}

// world holds name servers on loopback ports, each standing for one address.
type world struct {
	*testing.T
	mu      sync.Mutex
	servers map[string]string // "udp 192.0.2.1:53" -> where it listens
	asked   []string          // the A queries that zone has seen
}

func newWorld(t *testing.T) *world { return &world{T: t, servers: make(map[string]string)} }

func (w *world) serve(addr string, handler dns.HandlerFunc) {
	udp, tcp := must(net.ListenPacket("udp", "127.0.0.1:0")), must(net.Listen("tcp", "127.0.0.1:0"))
	w.Cleanup(func() { _, _ = udp.Close(), tcp.Close() })
	w.servers["udp "+addr+":53"], w.servers["tcp "+addr+":53"] = udp.LocalAddr().String(), tcp.Addr().String()
	go func() { _ = dns.ActivateAndServe(nil, udp, handler) }()
	go func() { _ = dns.ActivateAndServe(tcp, nil, handler) }()
}

func (w *world) dial(_ context.Context, network, address string) (net.Conn, error) {
	if local, ok := w.servers[network+" "+address]; ok {
		return net.Dial(network, local)
	}
	return nil, errors.New("unreachable")
}

func (w *world) zone(out dns.ResponseWriter, query *dns.Msg) {
	q, reply := query.Question[0], new(dns.Msg).SetReply(query)
	if q.Qtype == dns.TypeA {
		w.mu.Lock()
		w.asked = append(w.asked, q.Name)
		w.mu.Unlock()
	}
	data, ok := map[string]map[uint16]string{
		"a.test.":      {dns.TypeA: "60 A 192.0.2.1", dns.TypeAAAA: "60 AAAA 2001:db8::1"},
		"db.svc.test.": {dns.TypeA: "60 A 10.0.0.1"},
		"brief.test.":  {dns.TypeA: "0 A 192.0.2.2"},
		"big.test.":    {dns.TypeA: "60 A 192.0.2.3"},
		"no-v6.test.":  {dns.TypeA: "60 A 192.0.2.4"},
	}[q.Name]
	switch {
	case !ok:
		reply.Rcode = dns.RcodeNameError
	case q.Name == "no-v6.test." && q.Qtype == dns.TypeAAAA:
		return
	case q.Name == "big.test." && out.LocalAddr().Network() == "udp":
		reply.Truncated = true
	case data[q.Qtype] != "":
		reply.Answer = []dns.RR{must(dns.NewRR(q.Name + " " + data[q.Qtype]))}
	}
	_ = out.WriteMsg(reply)
}

func (w *world) takeAsked() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	asked := strings.Join(w.asked, " ")
	w.asked = nil
	return asked
}

func lookup(r *Resolver, name string, search bool) string {
	addrs, err := r.Lookup(context.Background(), name, search)
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(addrs)
}

func TestLookup(t *testing.T) {
	w := newWorld(t)
	w.serve("192.0.2.52", func(out dns.ResponseWriter, q *dns.Msg) {
		_ = out.WriteMsg(newReply(q, dns.RcodeServerFailure))
	})
	w.serve("192.0.2.53", w.zone)
	r := NewResolver(Uplink{
		ResolvConf: file(t, "search svc.test\nnameserver 192.0.2.51\nnameserver 192.0.2.52\nnameserver 192.0.2.53\n"),
		Hosts:      file(t, "192.0.2.9 Pinned.test # a.test\n"),
		Dial:       w.dial,
	})
	for _, c := range []struct {
		name        string
		search      bool
		want, asked string
	}{
		{"a.test", true, "[192.0.2.1 2001:db8::1]", "a.test."},
		{"a.test", true, "[192.0.2.1 2001:db8::1]", ""},
		{"brief.test", false, "[192.0.2.2]", "brief.test."},
		{"big.test", false, "[192.0.2.3]", "big.test. big.test."},
		{"no-v6.test", false, "[192.0.2.4]", "no-v6.test."},
		{"pinned.test", false, "[192.0.2.9]", ""},
		{"db", true, "[10.0.0.1]", "db.svc.test."},
		{"db", false, "lookup: no such host", "db."},
	} {
		if got, asked := lookup(r, c.name, c.search), w.takeAsked(); got != c.want || asked != c.asked {
			t.Errorf("%+v: got %s, having asked %q", c, got, asked)
		}
	}
}

func TestHowLongAnAnswerIsKept(t *testing.T) {
	for ttl, want := range map[int]time.Duration{0: time.Second, 5: 5 * time.Second, 3600: time.Minute} {
		before := time.Now()
		a := answer{expires: before.Add(maxTTL)}
		a.add([]dns.RR{must(dns.NewRR(fmt.Sprint("a.test. ", ttl, " A 192.0.2.1")))})
		if a.expires.Before(before.Add(want)) || a.expires.After(time.Now().Add(want)) {
			t.Errorf("with a TTL of %d it is kept for %v", ttl, a.expires.Sub(before))
		}
	}
}

func TestFilesAreReadAgain(t *testing.T) {
	w := newWorld(t)
	w.serve("192.0.2.53", w.zone)
	conf := file(t, "")
	r := NewResolver(Uplink{ResolvConf: conf, Dial: w.dial})
	if got := lookup(r, "brief.test", false); !strings.Contains(got, "no name server") {
		t.Errorf("with an empty resolv.conf: %s", got)
	}
	must(conf.WriteString("nameserver 192.0.2.53\n"))
	if got := lookup(r, "brief.test", false); got != "[192.0.2.2]" {
		t.Errorf("once it is filled in: %s", got)
	}
}

// serveGate serves the listed name a.test, and returns where, by network.
// Both stand for queries that were sent to 127.0.0.2.
func serveGate(t *testing.T, upstream *Resolver) map[string]string {
	s := Server{Upstream: upstream, Admit: func(name string) (netip.Addr, bool) {
		return netip.MustParseAddr("198.19.0.1"), name == "a.test."
	}}
	udp, tcp := must(net.ListenUDP("udp4", nil)), must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _, _ = udp.Close(), tcp.Close() })
	if err := ipv4.NewPacketConn(udp).SetControlMessage(ipv4.FlagDst, true); err != nil {
		t.Fatal(err)
	}
	go func() { _ = s.ServeUDP(udp) }()
	go func() {
		for conn, err := tcp.Accept(); err == nil; conn, err = tcp.Accept() {
			go s.ServeTCP(conn, netip.MustParseAddr("127.0.0.2"))
		}
	}()
	return map[string]string{
		"udp": fmt.Sprint("127.0.0.2:", udp.LocalAddr().(*net.UDPAddr).Port), "tcp": tcp.Addr().String(),
	}
}

func ask(query *dns.Msg, network, address string) *dns.Msg {
	reply, _, err := (&dns.Client{Net: network}).Exchange(query, address)
	return must(reply, err)
}

func TestServer(t *testing.T) {
	for network, address := range serveGate(t, NewResolver(Uplink{})) {
		junk := must(net.Dial(network, address))
		must(junk.Write([]byte("\x00\x02junk")))
		_ = junk.Close()
		for _, c := range []struct {
			query          *dns.Msg
			rcode, answers int
		}{
			{new(dns.Msg).SetQuestion("a.test.", dns.TypeA), dns.RcodeSuccess, 1},
			{new(dns.Msg).SetQuestion("a.test.", dns.TypeTXT), dns.RcodeSuccess, 0},
			{new(dns.Msg).SetQuestion("b.test.", dns.TypeA), dns.RcodeNameError, 0},
			{new(dns.Msg).SetNotify("a.test."), dns.RcodeNotImplemented, 0},
			{new(dns.Msg), dns.RcodeFormatError, 0},
		} {
			if reply := ask(c.query, network, address); reply.Rcode != c.rcode || len(reply.Answer) != c.answers {
				t.Errorf("over %s:\n%v", network, reply)
			}
		}
	}
}

func TestOnlyOurOwnQueriesAreForwarded(t *testing.T) {
	w := newWorld(t)
	r := NewResolver(Uplink{ResolvConf: file(t, "nameserver 127.0.0.11\n"), Dial: w.dial, Shared: true})
	w.serve("127.0.0.2", w.zone)
	ready := make(chan struct{})
	var gate map[string]string
	var spent []*dns.Msg
	// Like Docker's, this server passes each query on, and that leads to the gate.
	w.serve("127.0.0.11", func(out dns.ResponseWriter, query *dns.Msg) {
		<-ready
		network := out.LocalAddr().Network()
		otherName, otherCookie := query.Copy(), query.Copy()
		otherName.Question[0].Name = "brief.test."
		otherCookie.IsEdns0().Option[0].(*dns.EDNS0_COOKIE).Cookie = "0123456789abcdef"
		for _, forged := range []*dns.Msg{otherName, otherCookie} {
			if reply := ask(forged, network, gate[network]); reply.Rcode != dns.RcodeNameError {
				t.Errorf("forwarded:\n%v", reply)
			}
		}
		w.mu.Lock()
		spent = append(spent, query)
		w.mu.Unlock()
		_ = out.WriteMsg(ask(query, network, gate[network]))
	})
	gate = serveGate(t, r)
	close(ready)
	if got := lookup(r, "big.test", false); got != "[192.0.2.3]" {
		t.Fatalf("got %s", got)
	}
	w.mu.Lock()
	i := slices.IndexFunc(spent, func(m *dns.Msg) bool { return m.Question[0].Qtype == dns.TypeA })
	replay := spent[i]
	w.mu.Unlock()
	reply := ask(replay, "udp", gate["udp"])
	if asked := w.takeAsked(); reply.Rcode != dns.RcodeNameError || asked != "big.test. big.test." {
		t.Errorf("the outside server was asked %q; a replay got\n%v", asked, reply)
	}
}

func TestTableKeepsRecentNamesApart(t *testing.T) {
	pool := netip.MustParsePrefix("198.19.0.0/30")
	rapid.Check(t, func(t *rapid.T) {
		table, bound := NewTable(pool), make(map[string]netip.Addr)
		var recent []string // the three that fit, oldest first
		for _, name := range rapid.SliceOf(rapid.SampledFrom([]string{"a", "b", "c", "d", "e"})).Draw(t, "names") {
			addr := table.Bind(name)
			if !pool.Contains(addr) || slices.Contains(recent, name) && addr != bound[name] {
				t.Fatalf("%s moved from %v to %v", name, bound[name], addr)
			}
			bound[name] = addr
			recent = append(slices.DeleteFunc(recent, func(n string) bool { return n == name }), name)
			recent = recent[max(len(recent)-3, 0):]
			for _, want := range recent {
				if got, _ := table.Name(bound[want]); got != want {
					t.Fatalf("%v stands for %q, not %q", bound[want], got, want)
				}
			}
		}
	})
}

func TestTableIsBounded(t *testing.T) {
	table := NewTable(netip.MustParsePrefix("198.19.0.0/16"))
	for i := range 2 * maxBindings {
		table.Bind(fmt.Sprint("h", i))
	}
	if len(table.byName) != maxBindings || len(table.byAddr) != maxBindings {
		t.Errorf("%d names, %d addresses", len(table.byName), len(table.byAddr))
	}
}

func TestLookupDoesNotWaitForTheOldNetwork(t *testing.T) {
	w, asked := newWorld(t), make(chan struct{}, 64)
	w.serve("192.0.2.52", func(dns.ResponseWriter, *dns.Msg) { asked <- struct{}{} })
	w.serve("192.0.2.53", w.zone)
	r := NewResolver(Uplink{ResolvConf: file(t, "nameserver 192.0.2.52\n"), Dial: w.dial})
	go lookup(r, "db.svc.test", false)
	<-asked
	r.SetFiles(file(t, "nameserver 192.0.2.53\n"), nil)
	if got := lookup(r, "db.svc.test", false); got != "[10.0.0.1]" {
		t.Error(got)
	}
}

func TestGuessesOfTheSearchListAreLookedUp(t *testing.T) {
	for _, shared := range []bool{true, false} {
		w := newWorld(t)
		w.serve("192.0.2.53", w.zone)
		s := Server{
			Admit:    func(string) (netip.Addr, bool) { return netip.MustParseAddr("198.19.0.1"), true },
			Verifies: func(name string) bool { return name != "exact.svc.test." },
			Upstream: NewResolver(Uplink{
				ResolvConf: file(t, "nameserver 192.0.2.53\nsearch svc.test\n"), Dial: w.dial, Shared: shared,
			}),
		}
		for name, exists := range map[string]bool{
			"db.svc.test.": true, "example.com.svc.test.": !shared, "exact.svc.test.": true, "elsewhere.test.": true,
		} {
			if reply := s.answer(new(dns.Msg).SetQuestion(name, dns.TypeA)); (len(reply.Answer) == 1) != exists {
				t.Errorf("shared is %v:\n%v", shared, reply)
			}
		}
		if asked := w.takeAsked(); strings.Contains(asked, "exact") || strings.Contains(asked, "elsewhere") {
			t.Errorf("the name server was asked %q", asked)
		}
	}
}
