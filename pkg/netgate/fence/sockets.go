package fence

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	dnsPort = 53
	// relayPort is where the listeners are bound. Programs never see it.
	relayPort = 1
)

// Sockets receive all that leaves a fenced namespace.
type Sockets struct {
	// TCP has a listener for IPv4 and, unless it is disabled, one for IPv6. The
	// LocalAddr of an accepted connection is the address that was dialled.
	TCP []*net.TCPListener
	// DNS receives IPv4 datagrams for port 53. Each comes with IP_PKTINFO, and
	// its reply must be sent from the destination given there.
	DNS *net.UDPConn
	// LoopbackDNS is the like on 127.0.0.1, if Options asked for it.
	LoopbackDNS *net.UDPConn
	// HostPorts are the listeners that Options.HostPorts asked for.
	HostPorts []*net.TCPListener
	// Taps are those that Options.Taps asked for, one for each namespace.
	Taps []*Tap
}

// Close closes this process's copies of the sockets. Once the last copy and the
// last accepted connection are gone, the fenced namespace has no network.
func (s *Sockets) Close() {
	for _, l := range s.TCP {
		_ = l.Close()
	}
	for _, l := range s.HostPorts {
		_ = l.Close()
	}
	for _, c := range s.Resolvers() {
		_ = c.Close()
	}
	for _, t := range s.Taps {
		t.Close()
	}
}

func (s *Sockets) addTap(families []family) error {
	t, err := newTap(families)
	if err == nil {
		s.Taps = append(s.Taps, t)
	}
	return err
}

// Resolvers returns the sockets that receive DNS queries.
func (s *Sockets) Resolvers() []*net.UDPConn {
	return slices.DeleteFunc([]*net.UDPConn{s.DNS, s.LoopbackDNS}, func(c *net.UDPConn) bool { return c == nil })
}

func (s *Sockets) listenEgress(families []family) (err error) {
	for _, f := range families {
		l, err := listenConfig(f.level, f.transparent).Listen(context.Background(), f.network,
			fmt.Sprint(":", relayPort))
		if err != nil {
			return err
		}
		s.TCP = append(s.TCP, l.(*net.TCPListener))
	}
	s.DNS, err = listenDNS("")
	return err
}

func listenDNS(addr string) (*net.UDPConn, error) {
	c, err := listenConfig(unix.SOL_IP, unix.IP_TRANSPARENT, unix.IP_PKTINFO).
		ListenPacket(context.Background(), "udp4", fmt.Sprint(addr, ":", dnsPort))
	if err != nil {
		return nil, err
	}
	return c.(*net.UDPConn), nil
}

func (s *Sockets) listenLoopback(ports []uint16) error {
	for _, port := range ports {
		for _, addr := range []netip.Addr{ipv4.loopback, ipv6.loopback} {
			l, err := listenConfig(unix.SOL_SOCKET).Listen(context.Background(), "tcp",
				netip.AddrPortFrom(addr, port).String())
			if addr.Is6() && isAny(err, unix.EADDRNOTAVAIL, unix.EAFNOSUPPORT) {
				continue
			}
			if err != nil {
				return fmt.Errorf("host port %d: %w", port, err)
			}
			s.HostPorts = append(s.HostPorts, l.(*net.TCPListener))
		}
	}
	return nil
}

// listenConfig turns the given socket options on, and Go's defaults off: a
// peer in the same kernel needs no keep-alive, and MPTCP cannot be spliced.
func listenConfig(level int, options ...int) *net.ListenConfig {
	config := &net.ListenConfig{KeepAlive: -1}
	config.SetMultipathTCP(false)
	config.Control = func(_, _ string, raw syscall.RawConn) error {
		var failed error
		err := raw.Control(func(fd uintptr) {
			for _, option := range options {
				failed = errors.Join(failed, unix.SetsockoptInt(int(fd), level, option, 1))
			}
		})
		return errors.Join(err, failed)
	}
	return config
}
