package fence

import (
	"errors"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/google/nftables"
	"golang.org/x/sys/unix"
)

func TestStandalone(t *testing.T) {
	box := newNamespace(t)
	box.raise(Options{HostPorts: []uint16{5432}})
	box.serve("box", "127.0.0.1:80", "[::1]:80")

	box.reaches("gate", tcp("198.19.0.7:443"), tcp(far4+":1"), tcp(world6+":22"), udp("198.18.0.1:53"),
		tcp("198.18.0.1:53"))
	box.reaches("gate", tcp("127.0.0.1:5432"), tcp("[::1]:5432"))
	box.reaches("box", tcp("127.0.0.1:80"), udp("127.0.0.1:80"), tcp("[::1]:80"))
	box.refuses(udp(far4+":53"), udp("198.18.0.1:54"), udp(world6+":53"), call{network: "ip4:icmp", to: far4},
		tcp("127.0.0.1:5433"))
}

func TestTheVethUsesReno(t *testing.T) {
	for _, shared := range []bool{false, true} {
		box := newNamespace(t)
		box.plugIn()
		if !shared {
			box.sh("ip link del eth0")
		}
		s, err := Raise(box.file, Options{Shared: shared})
		check(t, err)
		defer s.Close()
		for i, to := range []string{far4 + ":80", world6 + ":80"} {
			var client net.Conn
			check(t, inside(box.file, func() (err error) {
				client, err = net.Dial("tcp", to)
				return err
			}))
			defer client.Close()
			server, err := s.TCP[i].AcceptTCP()
			check(t, err)
			defer server.Close()
			ends := []*net.TCPConn{server}
			if !shared { // or else the client starts out on the engine's route
				ends = append(ends, client.(*net.TCPConn))
			}
			for _, end := range ends {
				raw, err := end.SyscallConn()
				check(t, err)
				check(t, raw.Control(func(fd uintptr) {
					if name, err := unix.GetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION); name != "reno" {
						t.Errorf("shared %v: the end at %s has %q: %v", shared, end.LocalAddr(), name, err)
					}
				}))
			}
		}
	}
}

func TestStandaloneIgnoresALaterLink(t *testing.T) {
	box := newNamespace(t)
	box.raise(Options{})
	box.sh("ip route del default")
	seen := box.plugIn().serve("world", world4+":53")
	quietly(t, seen, func() { box.loses(tcp(world4+":53"), udp(world4+":53")) })

	check(t, Lower(box.file))
	box.reaches("world", tcp(world4+":53"), udp(world4+":53"))
}

func TestWithoutIPv6(t *testing.T) {
	for _, shared := range []bool{false, true} {
		box := newNamespace(t)
		box.sh("echo 1 >/proc/sys/net/ipv6/conf/all/disable_ipv6")
		box.raise(Options{Shared: shared, HostPorts: []uint16{5432}})
		box.reaches("gate", tcp(far4+":443"), udp("198.18.0.1:53"), tcp("127.0.0.1:5432"))
		check(t, Lower(box.file))
	}
}

func TestShared(t *testing.T) {
	for name, linkFirst := range map[string]bool{"link first": true, "fence first": false} {
		t.Run(name, func(t *testing.T) {
			box := newNamespace(t)
			if !linkFirst {
				box.raise(Options{Shared: true})
			}
			world := box.plugIn()
			if linkFirst {
				box.raise(Options{Shared: true})
			}
			seen := world.serve("world", world4+":80", world6+":80", far4+":80", world4+":53", world6+":53")
			box.serve("box", box4+":80", box6+":80", "127.0.0.1:80")

			box.reaches("world", tcp(world4+":80").asGate(), tcp(world6+":80").asGate(), tcp(far4+":80").asGate(),
				udp(world4+":53").asGate())
			world.reaches("box", tcp(box4+":80"), udp(box4+":80"), tcp(box6+":80"), udp(box6+":80"))
			box.reaches("box", tcp(box4+":80"), udp(box6+":80"), tcp("127.0.0.1:80"))
			quietly(t, seen, func() {
				box.reaches("gate", tcp(world4+":80"), tcp(world6+":80"), tcp(far4+":80"), tcp("198.19.0.7:443"))
				box.reaches("gate", udp("198.18.0.1:53"), udp(world4+":53"))
				box.refuses(udp(world4+":80"), udp(world6+":53"), call{network: "ip4:icmp", to: world4})
			})
		})
	}
}

func TestSharedWithNoRoute(t *testing.T) {
	box := newNamespace(t)
	box.raise(Options{Shared: true})
	box.reaches("gate", tcp(far4+":80"), tcp(world6+":80"), udp("198.18.0.1:53"))
	box.refuses(tcp(far4+":80").asGate(), tcp(world6+":80").asGate())
	if routes := box.sh("ip route"); routes != "" {
		t.Errorf("the main table has\n%s", routes)
	}
}

func TestBindingToTheEnginesLink(t *testing.T) {
	box := newNamespace(t)
	seen := box.plugIn().serve("world", world4+":53", world6+":53")
	calls := []call{
		tcp(world4 + ":53").boundTo("eth0"), udp(world4 + ":53").boundTo("eth0"), tcp(world6 + ":53").boundTo("eth0"),
	}
	box.reaches("world", calls...)

	box.raise(Options{Shared: true})
	quietly(t, seen, func() {
		for _, c := range calls {
			_, _ = box.try(c, silence) // the gate may answer, but the world must not
		}
	})
}

func TestForgedInboundConnection(t *testing.T) {
	box := newNamespace(t)
	seen := box.plugIn().serve("world", world6+":80")
	forged := udp(box6 + ":4000")
	forged.from = &net.UDPAddr{IP: net.ParseIP("2001:db8::1"), Port: 80}
	forged.option = func(fd int) error { return unix.SetsockoptInt(fd, unix.SOL_IPV6, unix.IPV6_FREEBIND, 1) }
	answer := udp(world6 + ":80")
	answer.from = &net.UDPAddr{Port: 4000}
	box.reaches("world", answer)

	box.raise(Options{Shared: true})
	quietly(t, seen, func() {
		if _, err := box.try(forged, silence); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("the forged datagram was not sent: %v", err)
		}
		box.refuses(answer)
	})
}

func TestDockersResolverIsForTheGate(t *testing.T) {
	box := newNamespace(t)
	box.raise(Options{Shared: true})
	seen := box.serve("dockerd", "127.0.0.11:53", "127.0.0.11:40000")
	for _, c := range []call{
		udp("127.0.0.11:53"), tcp("127.0.0.11:53"), udp("127.0.0.11:40000"), tcp("127.0.0.11:40000"),
	} {
		box.reaches("dockerd", c.asGate())
		quietly(t, seen, func() { box.refuses(c) })
	}
}

func TestNothingLeavesOnceTheGateIsGone(t *testing.T) {
	t.Run("standalone", func(t *testing.T) {
		box := newNamespace(t)
		gate := box.raise(Options{})
		box.reaches("gate", tcp(far4+":80"))
		gate.Close()
		box.awaitNoLink()
		box.refuses(tcp(far4+":80"), udp("198.18.0.1:53"))
	})
	t.Run("shared", func(t *testing.T) {
		box := newNamespace(t)
		seen := box.plugIn().serve("world", world4+":53", world6+":53")
		calls := []call{tcp(world4 + ":53"), udp(world4 + ":53"), tcp(world6 + ":53")}
		box.reaches("world", calls...)
		box.raise(Options{Shared: true}).Close()
		box.awaitNoLink()
		quietly(t, seen, func() { box.loses(calls...) })
	})
}

func TestRaiseReplacesAFence(t *testing.T) {
	for _, shared := range []bool{false, true} {
		box := newNamespace(t)
		_, err := Raise(box.file, Options{Shared: shared}) // a gate that never answers
		check(t, err)
		box.raise(Options{Shared: shared}).Close()
		box.raise(Options{Shared: shared})
		box.reaches("gate", tcp(far4+":80"), udp("198.18.0.1:53"))
	}
}

func TestFailedRaiseLeavesNoLink(t *testing.T) {
	box := newNamespace(t)
	_, err := Raise(box.file, Options{HostPorts: []uint16{80, 80}})
	if !errors.Is(err, unix.EADDRINUSE) || !strings.Contains(err.Error(), "host port 80") {
		t.Errorf("got %v, want the port in use", err)
	}
	box.awaitNoLink()
}

func TestRaiseWithoutTheRight(t *testing.T) {
	// This one belongs to the user namespace above ours.
	host, err := os.Open("/proc/self/ns/net")
	check(t, err)
	defer host.Close()
	_, err = Raise(host, Options{})
	if !errors.Is(err, unix.EPERM) ||
		!strings.Contains(err.Error(), "\nhint: this needs CAP_SYS_ADMIN") {
		t.Errorf("got %v, want a hint about capabilities", err)
	}
}

func TestSeal(t *testing.T) {
	box := newNamespace(t)
	world := box.plugIn()
	outside := world.serve("world", world4+":80", world6+":80")
	within := box.serve("box", box4+":80", box6+":80", "127.0.0.1:80", "127.0.0.11:53")
	out := []call{tcp(world4 + ":80"), udp(world4 + ":80"), tcp(world6 + ":80"), tcp(world4 + ":80").asGate()}
	in := []call{tcp(box4 + ":80"), udp(box4 + ":80"), udp(box6 + ":80")}
	resolver := []call{udp("127.0.0.11:53"), tcp("127.0.0.11:53")}
	box.reaches("world", out...)
	world.reaches("box", in...)
	box.reaches("box", resolver...)

	check(t, Seal(box.file))
	box.reaches("box", tcp("127.0.0.1:80"), udp("127.0.0.1:80"))
	quietly(t, outside, func() { box.refuses(out...) })
	quietly(t, within, func() {
		world.loses(in...)
		box.refuses(resolver...)
	})
}

func TestLowerLeavesNothing(t *testing.T) {
	box := newNamespace(t)
	box.plugIn().serve("world", world4+":80")
	const state = "ip -br link; ip rule; ip -6 rule; ip route show table all"
	before := box.sh(state)

	check(t, Lower(box.file))
	box.raise(Options{Shared: true})
	box.reaches("gate", tcp(world4+":80"))
	check(t, Lower(box.file))
	check(t, Lower(box.file))

	box.reaches("world", tcp(world4+":80"), udp(world4+":80"))
	if after := box.sh(state); after != before {
		t.Errorf("before:\n%s\nafter:\n%s", before, after)
	}
	check(t, inside(box.file, func() error {
		tables, err := new(nftables.Conn).ListTables()
		if len(tables) > 0 {
			t.Errorf("table %s is left", tables[0].Name)
		}
		return err
	}))
}

func BenchmarkRaise(b *testing.B) {
	for name, shared := range map[string]bool{"standalone": false, "shared": true} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				b.StopTimer()
				box := newNamespace(b)
				b.StartTimer()
				s, err := Raise(box.file, Options{Shared: shared})
				check(b, err)
				b.Cleanup(s.Close)
			}
		})
	}
}
