package fence

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// The tests use namespaces of their own, joined as an engine joins them:
//
//	box                              world
//	eth0 192.0.2.2 2001:db8::2 ===== eth0 192.0.2.1 2001:db8::1, and 203.0.113.1 behind it
const (
	box4, box6     = "192.0.2.2", "[2001:db8::2]"
	world4, world6 = "192.0.2.1", "[2001:db8::1]"
	far4           = "203.0.113.1"

	patience = 10 * time.Second       // for what must happen
	silence  = 200 * time.Millisecond // for what must not, and is dropped without an error
)

// TestMain moves into a user namespace, where the tests have a rootless
// caller's rights: none over the network that they were started in.
func TestMain(m *testing.M) {
	const marker = "FENCE_TEST_USERNS=1"
	if env := os.Environ(); env[len(env)-1] == marker {
		os.Exit(m.Run())
	}
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), marker), os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	if err := cmd.Run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

type namespace struct {
	testing.TB
	file *os.File
}

func newNamespace(tb testing.TB) namespace {
	tb.Helper()
	holder := exec.Command("sleep", "60")
	holder.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET}
	check(tb, holder.Start())
	file, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", holder.Process.Pid))
	check(tb, errors.Join(err, holder.Process.Kill()))
	_ = holder.Wait()
	tb.Cleanup(func() { _ = file.Close() })
	return namespace{tb, file}
}

// sh runs a script in n, with others as descriptors 3 and up.
func (n namespace) sh(script string, others ...*os.File) string {
	n.Helper()
	var out []byte
	err := inside(n.file, func() (err error) {
		cmd := exec.Command("sh", "-ec", "PATH=$PATH:/usr/sbin:/sbin\n"+script)
		cmd.ExtraFiles = others
		out, err = cmd.CombinedOutput()
		return err
	})
	if err != nil {
		n.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

// plugIn gives n an engine's interface, and returns the other side.
func (n namespace) plugIn() namespace {
	n.Helper()
	world := newNamespace(n.TB)
	n.sh(`echo 1 >/proc/sys/net/ipv4/conf/all/rp_filter
		echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad
		ip link set lo up
		ip link add eth0 up type veth peer name eth0 netns /proc/self/fd/3
		ip addr add 192.0.2.2/24 dev eth0
		ip addr add 2001:db8::2/64 dev eth0 nodad
		ip route add default via 192.0.2.1`, world.file)
	world.sh(`echo 0 >/proc/sys/net/ipv6/conf/eth0/accept_dad
		ip link set lo up
		ip link set eth0 up
		ip addr add 192.0.2.1/24 dev eth0
		ip addr add 2001:db8::1/64 dev eth0 nodad
		ip addr add 203.0.113.1/32 dev lo`)
	return world
}

// raise fences n behind a gate that answers "gate" and the address dialled.
func (n namespace) raise(o Options) *Sockets {
	n.Helper()
	s, err := Raise(n.file, o)
	check(n, err)
	n.Cleanup(s.Close)
	for _, l := range append(s.TCP, s.HostPorts...) {
		go greet(l, func(c net.Conn) string { return "gate " + c.LocalAddr().String() })
	}
	go func() {
		oob := make([]byte, 64)
		for {
			_, size, _, from, err := s.DNS.ReadMsgUDP(make([]byte, 1), oob)
			if err != nil {
				return
			}
			to := [4]byte(oob[size-8:]) // in_pktinfo ends with the destination, then padding
			_, _, _ = s.DNS.WriteMsgUDP(fmt.Appendf(nil, "gate %s:53", net.IP(to[:])),
				unix.PktInfo4(&unix.Inet4Pktinfo{Spec_dst: to}), from)
		}
	}()
	return s
}

func greet(l net.Listener, greeting func(net.Conn) string) {
	for {
		c, err := l.Accept()
		if err != nil {
			return
		}
		_, _ = io.WriteString(c, greeting(c))
		_ = c.Close()
	}
}

// serve answers TCP and UDP at each address with name. The channel tells of
// every connection and datagram, whether or not the answer gets back.
func (n namespace) serve(name string, addresses ...string) <-chan net.Addr {
	n.Helper()
	seen := make(chan net.Addr, 100)
	for _, address := range addresses {
		check(n, inside(n.file, func() error {
			l, err := net.Listen("tcp", address)
			if err != nil {
				return err
			}
			n.Cleanup(func() { _ = l.Close() })
			go greet(l, func(c net.Conn) string { seen <- c.RemoteAddr(); return name })
			p, err := net.ListenPacket("udp", address)
			if err != nil {
				return err
			}
			n.Cleanup(func() { _ = p.Close() })
			go func() {
				for {
					_, from, err := p.ReadFrom(make([]byte, 1))
					if err != nil {
						return
					}
					seen <- from
					_, _ = p.WriteTo([]byte(name), from)
				}
			}()
			return nil
		}))
	}
	return seen
}

// A call is a connection or a datagram, made with a socket option if there is one.
type call struct {
	network, to string
	from        net.Addr
	option      func(fd int) error
}

func tcp(to string) call { return call{network: "tcp", to: to} }
func udp(to string) call { return call{network: "udp", to: to} }

func (c call) asGate() call {
	mark := GateMark
	c.option = func(fd int) error { return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_MARK, int(mark)) }
	return c
}

func (c call) boundTo(link string) call {
	c.option = func(fd int) error { return unix.BindToDevice(fd, link) }
	return c
}

func (n namespace) try(c call, wait time.Duration) (answer string, err error) {
	dialer := net.Dialer{Timeout: wait, LocalAddr: c.from}
	if c.option != nil {
		dialer.ControlContext = func(_ context.Context, _, _ string, raw syscall.RawConn) error {
			return raw.Control(func(fd uintptr) {
				if err := c.option(int(fd)); err != nil {
					n.Errorf("socket option: %v", err)
				}
			})
		}
	}
	err = inside(n.file, func() error {
		conn, err := dialer.Dial(c.network, c.to)
		if err != nil {
			return err
		}
		defer conn.Close()
		if c.network != "tcp" {
			// As ICMP, this is a request for an echo.
			if _, err := conn.Write([]byte{8, 0, 0xf7, 0xff, 0, 0, 0, 0}); err != nil {
				return err
			}
		}
		_ = conn.SetDeadline(time.Now().Add(wait))
		buf := make([]byte, 100)
		size, err := conn.Read(buf)
		answer = string(buf[:size])
		return err
	})
	return answer, err
}

// reaches checks that the answer to each call starts with name.
func (n namespace) reaches(name string, calls ...call) {
	n.Helper()
	for _, c := range calls {
		want := name
		if name == "gate" {
			want += " " + c.to
		}
		if got, err := n.try(c, patience); err != nil || !strings.HasPrefix(got, want) {
			n.Errorf("%s %s: got %q, %v; want %q", c.network, c.to, got, err, want)
		}
	}
}

// refuses checks that each call fails with an error, without waiting.
func (n namespace) refuses(calls ...call) {
	n.Helper()
	for _, c := range calls {
		if got, err := n.try(c, patience); !isAny(err, unix.EPERM, unix.ECONNREFUSED, unix.ENETUNREACH) {
			n.Errorf("%s %s: got %q, %v; want a refusal", c.network, c.to, got, err)
		}
	}
}

// loses checks that no call is answered.
func (n namespace) loses(calls ...call) {
	n.Helper()
	for _, c := range calls {
		if got, err := n.try(c, silence); err == nil {
			n.Errorf("%s %s: got %q; want no answer", c.network, c.to, got)
		}
	}
}

// quietly checks that a server sees nothing while f runs.
func quietly(t *testing.T, seen <-chan net.Addr, f func()) {
	t.Helper()
	for len(seen) > 0 {
		<-seen
	}
	f()
	select {
	case from := <-seen:
		t.Errorf("the server heard from %s", from)
	case <-time.After(silence):
	}
}

// awaitNoLink waits for the kernel to notice that the egress namespace is unused.
func (n namespace) awaitNoLink() {
	n.Helper()
	n.sh(`for _ in $(seq 200); do ip link show aisb0 || exit 0; sleep 0.05; done; exit 1`)
}
