// Package fence closes a network namespace so that its only way out is a set
// of sockets that the gate holds.
//
//	fenced namespace         egress namespace
//	program -> aisb0 ==veth==> gate0 -> Sockets
//
// The egress namespace has no other link, and nothing but the sockets keeps it
// alive: when they close, the kernel removes the veth and the firewall that
// stays behind lets nothing out.
//
// The caller needs CAP_SYS_ADMIN and CAP_NET_ADMIN in a user namespace that
// owns the fenced namespace, or is above the one that does.
package fence

import (
	"fmt"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"
)

var (
	// Resolver is the name server to give to the fenced programs.
	Resolver = netip.MustParseAddr("198.18.0.1")
	// Synthetic holds the addresses that stand for names, unless the gate is given others.
	Synthetic = netip.MustParsePrefix("198.19.0.0/16")
)

// GateMark is the SO_MARK that lets the gate's own sockets out of a shared
// namespace. CAP_NET_RAW is enough to set it, so no fenced program may have that.
const GateMark uint32 = 0xa15b0001

// Options says what kind of fence to raise.
type Options struct {
	// Shared is for a namespace in which an engine has, or will put, interfaces
	// of its own. The gate dials through them with GateMark, and connections
	// that come in by them are answered. All other TCP, and IPv4 UDP to port 53
	// of any address, goes to the gate.
	Shared bool
	// HostPorts are listened on at the namespace's 127.0.0.1 and ::1.
	HostPorts []uint16
	// LoopbackDNS is for programs with no resolv.conf, which ask 127.0.0.1.
	LoopbackDNS bool
	// Taps holds back each connection to a host port, or to a port other than 80
	// and 443, until its [Packet] is accepted, and shows the UDP that is dropped.
	// It needs CAP_NET_RAW.
	Taps bool
}

// Raise fences netns, replacing any earlier fence. If it fails, the firewall
// may be in place already; Lower removes it.
func Raise(netns *os.File, o Options) (*Sockets, error) {
	s := &Sockets{}
	if err := inside(netns, func() error { return raise(netns, o, s) }); err != nil {
		s.Close()
		return nil, fmt.Errorf("raise the network fence: %w", err)
	}
	return s, nil
}

// raise starts in netns and moves between it and the egress namespace.
func raise(netns *os.File, o Options, s *Sockets) error {
	// The firewall comes first, so that there is never a link without it.
	chains := standaloneChains(o)
	if o.Shared {
		chains = sharedChains(o)
	}
	if err := setFirewall(chains); err != nil {
		return err
	}

	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return explain("create a network namespace", err, "CONFIG_NET_NS")
	}
	if err := setFirewall(egressChains(o)); err != nil {
		return err
	}
	if err := addVeth(netns); err != nil {
		return err
	}
	families, err := routeEgress()
	if err != nil {
		return err
	}
	if err := s.listenEgress(families); err != nil {
		return err
	}
	if o.Taps {
		if err := s.addTap(families); err != nil {
			return err
		}
	}

	if err := enter(netns); err != nil {
		return err
	}
	if err := routeFenced(families, o.Shared); err != nil {
		return err
	}
	if o.LoopbackDNS {
		if s.LoopbackDNS, err = listenDNS("127.0.0.1"); err != nil {
			return err
		}
	}
	if o.Taps {
		if len(o.HostPorts) == 0 {
			families = nil // nothing is held back here
		}
		if err := s.addTap(families); err != nil {
			return err
		}
	}
	return s.listenLoopback(o.HostPorts)
}

// Seal leaves netns with loopback alone, whatever interfaces an engine gives
// it. Docker's name server on 127.0.0.11 is closed as well.
func Seal(netns *os.File) error {
	err := inside(netns, func() error {
		if err := setFirewall(sealedChains()); err != nil {
			return err
		}
		return loopbackUp()
	})
	if err != nil {
		return fmt.Errorf("seal the network: %w", err)
	}
	return nil
}

// Lower undoes Raise or Seal, and does nothing where there is no fence. It
// opens the namespace, so every fenced program must have ended.
func Lower(netns *os.File) error {
	err := inside(netns, func() error {
		if err := deleteVeth(); err != nil {
			return err
		}
		if err := deleteDiversions(); err != nil {
			return err
		}
		return setFirewall(nil)
	})
	if err != nil {
		return fmt.Errorf("lower the network fence: %w", err)
	}
	return nil
}
