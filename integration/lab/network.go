package lab

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"runtime"
	"testing"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

// The lab's addresses. All but PrivateAddr are reserved for documentation.
const (
	HostAddr    = "192.0.2.2"      // the test host, and self.a.test
	DNSAddr     = "192.0.2.53"     // the resolver
	WebAddr     = "198.51.100.10"  // any other name under .test
	OtherAddr   = "203.0.113.20"   // b.test
	PrivateAddr = "10.9.8.7"       // private.a.test
	V6Addr      = "2001:db8:1::10" // v6.test, which has no IPv4 address

	hostAddr6   = "2001:db8::2"
	routerAddr  = "192.0.2.1"
	routerAddr6 = "2001:db8::1"
	hostLink    = "lab0"
)

// servers is the network namespace at the far end of the host's only link.
var servers netns.NsHandle

// hasIPv6 is false on a kernel booted with ipv6.disable=1.
func hasIPv6() bool { return exists("/proc/net/if_inet6") }

// onOwnThread runs f on a thread that ends with it, so f may leave the host's namespace.
func onOwnThread(f func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		done <- f()
	}()
	return <-done
}

// The main thread never ends, and its namespace is the one that /proc/self
// shows: keep onOwnThread off it.
func init() { runtime.LockOSThread() }

// InServers runs f in the servers' network namespace. Sockets that f opens stay
// there, so a test can add a server, or connect to the host from outside.
func InServers(f func() error) error {
	return onOwnThread(func() error {
		if err := netns.Set(servers); err != nil {
			return err
		}
		return f()
	})
}

func connect() error {
	err := onOwnThread(func() (err error) {
		servers, err = netns.New()
		return err
	})
	if err != nil {
		return fmt.Errorf("create the servers' namespace: %w", err)
	}
	veth := &netlink.Veth{
		LinkAttrs:     netlink.LinkAttrs{Name: hostLink},
		PeerName:      "host0",
		PeerNamespace: netlink.NsFd(servers),
	}
	if err := netlink.LinkAdd(veth); err != nil {
		return fmt.Errorf("add %s: %w", hostLink, err)
	}
	return errors.Join(
		InServers(func() error {
			return errors.Join(
				bringUp("lo", WebAddr+"/32", OtherAddr+"/32", PrivateAddr+"/32", V6Addr+"/128"),
				bringUp(veth.PeerName, routerAddr+"/24", DNSAddr+"/24", routerAddr6+"/64"),
			)
		}),
		bringUp(hostLink, HostAddr+"/24", hostAddr6+"/64"),
		routeVia(routerAddr),
		routeVia(routerAddr6),
		replace("/etc/resolv.conf", "nameserver "+DNSAddr+"\n"),
		replace("/etc/hosts", "127.0.0.1 localhost\n::1 localhost\n"),
		replace("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n"),
	)
}

// DisableIPv6 turns IPv6 off on the test host until the test ends.
func DisableIPv6(t testing.TB) {
	t.Helper()
	set := func(value string) {
		Check(t, os.WriteFile("/proc/sys/net/ipv6/conf/all/disable_ipv6", []byte(value), 0))
	}
	set("1")
	t.Cleanup(func() {
		set("0")
		Check(t, errors.Join(bringUp(hostLink, hostAddr6+"/64"), routeVia(routerAddr6)))
	})
}

func bringUp(name string, prefixes ...string) error {
	link, err := netlink.LinkByName(name)
	if err != nil {
		return fmt.Errorf("find %s: %w", name, err)
	}
	for _, prefix := range prefixes {
		addr, err := netlink.ParseAddr(prefix)
		if err != nil {
			return err
		}
		if addr.IP.To4() == nil && !hasIPv6() {
			continue
		}
		addr.Flags = unix.IFA_F_NODAD
		if err := netlink.AddrAdd(link, addr); err != nil {
			return fmt.Errorf("add %s to %s: %w", prefix, name, err)
		}
	}
	return netlink.LinkSetUp(link)
}

func routeVia(router string) error {
	if netip.MustParseAddr(router).Is6() && !hasIPv6() {
		return nil
	}
	if err := netlink.RouteAdd(&netlink.Route{Gw: net.ParseIP(router)}); err != nil {
		return fmt.Errorf("add a default route via %s: %w", router, err)
	}
	return nil
}
