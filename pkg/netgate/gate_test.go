package netgate

import (
	"errors"
	"flag"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/fence"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
	"github.com/miekg/dns"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"
)

func init() { _ = flag.Set("rapid.seed", "1") } // the command line overrides it

func TestCheck(t *testing.T) {
	for _, c := range []struct {
		allow, deny, target string
		mark                uint32
		want                string // the end of the entry's line
	}{
		{"db.test", "", "db.test", 0, "allow connect db.test:443 at 10.0.0.5 (rule db.test)"},
		{"db.test", "", "db.test:22", 0, "--allow db.test:22"},
		{"*.test", "", "db.test", 0, "wildcard does not open; to allow it: --allow db.test"},
		{"db.test", "10.0.0.0/8", "db.test", 0, "denied by a rule (rule 10.0.0.0/8)"},
		{"a.test 0.0.0.0/0", "", "a.test", 0, "loopback address; to allow it: --allow 127.0.0.1:443"},
		{"self.test", "", "self.test", 0, "address of the host; to allow it: --allow 192.0.2.9:443"},
		{"gone.test", "", "gone.test", 0, "(rule gone.test): failed: lookup: resolv.conf lists no name server"},
		{"", "", "[2001:db8::1]:22", 0, "--allow '[2001:db8::1]:22'"},
		{"", "", "198.19.0.7", 0, "no rule allows it"},
		{"", "", "localhost:3000", 0, "allow host-port localhost:3000"},
		{"127.0.0.1:3001", "", "127.0.0.1:3001", 0, "--host-port 3001"},
		{"", "", "127.0.0.2:3000", 0, "a host port is on 127.0.0.1 and ::1"},
		{"db.test", "", "10.0.0.5", 0, "--allow 10.0.0.5:443"},
		{"db.test", "", "10.0.0.5", 1, "allow connect db.test:443 at 10.0.0.5 (rule db.test)"},
		{"db.test", "", "10.0.0.5:22", 1, "--allow 10.0.0.5:22"},
		{"db.test", "10.0.0.5", "10.0.0.5", 1, "denied by a rule (rule 10.0.0.5)"},
		{"self.test", "", "192.0.2.9", 1, "--allow 192.0.2.9:443"},
	} {
		l := newLab(t, Config{
			Allow: rules(c.allow), Deny: rules(c.deny), Mark: c.mark,
			HostPorts: []uint16{3000}, HostAddrs: []netip.Addr{netip.MustParseAddr("192.0.2.9")},
		})
		got := l.gate.Check(t.Context(), must(rule.ParseTarget(c.target))).String()
		if !strings.HasSuffix(got, c.want) {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestCheckAgreesWithConnections(t *testing.T) {
	one, two := newEcho(t, ""), newEcho(t, "")
	ports := []uint16{one.port, two.port}
	anyRule := rapid.Custom(func(t *rapid.T) string {
		return rapid.SampledFrom([]string{"127.0.0.0/8", "a.test", "*.test", ".b.test", "0.0.0.0/0"}).Draw(t, "host") +
			rapid.SampledFrom([]string{":*", fmt.Sprint(":", one.port), ""}).Draw(t, "port")
	})
	rapid.Check(t, func(rt *rapid.T) {
		l := newLab(t, Config{
			Allow:     rules(strings.Join(rapid.SliceOfN(anyRule, 2, 8).Draw(rt, "allow"), " ")),
			Deny:      rules(strings.Join(rapid.SliceOfN(anyRule, 0, 1).Draw(rt, "deny"), " ")),
			HostPorts: ports[:1],
		})
		host := rapid.SampledFrom([]string{"a.test", "B.TEST", "two.test", "127.0.0.1"}).Draw(rt, "target")
		port := rapid.SampledFrom(ports).Draw(rt, "port")
		before := one.accepted.Load() + two.accepted.Load()
		e := l.gate.Check(t.Context(), must(rule.ParseTarget(fmt.Sprint(host, ":", port))))
		conn, err := l.dial(host, port)
		passed := err == nil && say(conn, "ping\n") == "ping\n"
		if dialled := one.accepted.Load()+two.accepted.Load() > before; passed != e.Allowed() || dialled != passed {
			rt.Fatalf("passed = %v, dialled = %v, but Check says %v", passed, dialled, e)
		}
	})
}

func TestDialMovesOnFromAnAddressThatHangs(t *testing.T) {
	server := newEcho(t, "")
	// A listener whose backlog is full drops the SYN.
	fd := must(unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0))
	defer unix.Close(fd)
	err := errors.Join(unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 3}, Port: int(server.port)}),
		unix.Listen(fd, 0))
	if err != nil {
		t.Fatal(err)
	}
	defer must(net.Dial("tcp", fmt.Sprint("127.0.0.3:", server.port))).Close()

	l := newLab(t, Config{Allow: rules("two.test:* 127.0.0.0/8:*")})
	got := say(must(l.dial("two.test", server.port)), "ping\n")
	if all := l.entries(); got != "ping\n" || all[len(all)-1].Address.String() != "127.0.0.1" {
		t.Errorf("got %q; log: %v", got, all)
	}
}

func TestFailedDialIsAllowedWithAnError(t *testing.T) {
	l, closed := webLab(t), listen(t)
	_ = closed.Close()
	got := say(must(l.dial("a.test", portOf(closed))), "ping\n")
	all := l.entries()
	if last := all[len(all)-1]; got != "" || !last.Allowed() || !strings.Contains(last.Error, "refused") {
		t.Errorf("got %q; log: %v", got, all)
	}
}

func TestSocketsCarryTheMark(t *testing.T) {
	conn, err := newDialer(7).Dial("tcp", listen(t).Addr().String())
	if errors.Is(err, unix.EPERM) && os.Geteuid() != 0 {
		return // without the privilege there must be no connection, and there is none
	}
	defer must(conn, err).Close()
	f := must(conn.(*net.TCPConn).File())
	defer f.Close()
	if mark := must(unix.GetsockoptInt(int(f.Fd()), unix.SOL_SOCKET, unix.SO_MARK)); mark != 7 {
		t.Errorf("the mark is %d", mark)
	}
}

func TestLookupsOverTCP(t *testing.T) {
	l := webLab(t)
	conn := &dns.Conn{Conn: must(l.dial(fence.Resolver.String(), 53))}
	for name, answers := range map[string]int{"A.test.": 1, "evil.test.": 0, `a\.test.`: 0, `\027$x.test.`: 0} {
		reply, _, err := new(dns.Client).ExchangeWithConn(new(dns.Msg).SetQuestion(name, dns.TypeA), conn)
		if err != nil || len(reply.Answer) != answers {
			t.Errorf("%s: %v, %v", name, reply, err)
		}
	}
	for _, e := range l.entries() {
		if want := e.Host == "evil.test"; (e.Fix != "") != want {
			t.Errorf("only a valid name that was refused has a fix: %v", e)
		}
	}
}

func TestServeSurvivesLackOfDescriptors(t *testing.T) {
	l := newLab(t, Config{})
	sockets := &fence.Sockets{
		TCP: []*net.TCPListener{l.front}, DNS: must(net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})),
	}
	conn := l.dialListener(l.front)

	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		t.Fatal(err)
	}
	err := unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Max: limit.Max})
	done := make(chan error, 1)
	go func() { done <- l.gate.Serve(sockets) }()
	time.Sleep(5 * acceptPause)
	if err := errors.Join(err, unix.Setrlimit(unix.RLIMIT_NOFILE, &limit)); err != nil {
		t.Fatal(err)
	}

	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, unix.ECONNRESET) {
		t.Errorf("the waiting connection got %v", err)
	}
	l.wantRefusal("--host-port")
	_ = sockets.DNS.Close()
	if err := <-done; !errors.Is(err, net.ErrClosed) {
		t.Errorf("Serve returned %v", err)
	}
}
