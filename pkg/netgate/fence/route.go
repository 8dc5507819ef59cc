package fence

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const (
	// routeTable holds the route that leads to the gate, in either namespace.
	routeTable = 0xa15b
	// The kernel's own rules have the priorities 0 (local), 32766 (main) and 32767.
	beforeMain = 100
	afterMain  = 40000

	routingFeatures = "CONFIG_IP_MULTIPLE_TABLES and CONFIG_IPV6_MULTIPLE_TABLES"
)

// A family is what differs between IPv4 and IPv6.
type family struct {
	id      int        // AF_INET or AF_INET6, which equal netfilter's numbers
	network string     // as net.Listen names it
	address netip.Addr // of the fenced end
	// loopback is where host ports are.
	loopback netip.Addr
	// gateway is nobody's address. Routes name one so that all destinations
	// share one entry in the neighbour table, whose size is a host-wide limit.
	gateway net.IP
	// level and transparent name the socket option that accepts any address.
	level, transparent int
}

var (
	ipv4 = family{
		id: unix.AF_INET, network: "tcp4", loopback: netip.MustParseAddr("127.0.0.1"),
		address: netip.MustParseAddr("198.18.0.2"), gateway: Resolver.AsSlice(),
		level: unix.SOL_IP, transparent: unix.IP_TRANSPARENT,
	}
	ipv6 = family{
		id: unix.AF_INET6, network: "tcp6", loopback: netip.IPv6Loopback(),
		address: netip.MustParseAddr("fd61:6973:6200::2"), gateway: net.ParseIP("fe80::1"),
		level: unix.SOL_IPV6, transparent: unix.IPV6_TRANSPARENT,
	}
)

func familyOf(addr netip.Addr) family {
	if addr.Is4() {
		return ipv4
	}
	return ipv6
}

// off reports whether err means that f is IPv6 and is disabled or compiled out.
func (f family) off(err error) bool {
	return f.id == unix.AF_INET6 && isAny(err, unix.EACCES, unix.EAFNOSUPPORT, unix.EOPNOTSUPP)
}

func (f family) everywhere() *net.IPNet {
	bits := f.address.BitLen()
	return &net.IPNet{IP: make(net.IP, bits/8), Mask: net.CIDRMask(0, bits)}
}

// defaultRoute leads over the veth, which loses nothing and has no queue. The host's
// congestion control may pace packets there, as BBR does, at a cost. Every kernel has Reno.
func (f family) defaultRoute(link netlink.Link, table int) *netlink.Route {
	return &netlink.Route{
		Dst: f.everywhere(), Gw: f.gateway, Flags: int(netlink.FLAG_ONLINK),
		LinkIndex: link.Attrs().Index, Table: table, Congctl: "reno",
	}
}

// rule sends what came in by link with the given mark to routeTable. To a rule,
// locally made packets come in by lo.
func (f family) rule(priority int, link string, mark uint32) *netlink.Rule {
	r := netlink.NewRule()
	r.Family, r.Priority, r.Table = f.id, priority, routeTable
	r.IifName, r.Mark, r.Mask = link, mark, new(^uint32(0))
	return r
}

// diversions leave the main table to the engine, which fails if it finds a
// default route there, and to the choice of source addresses.
func (f family) diversions() []*netlink.Rule {
	return []*netlink.Rule{
		f.rule(beforeMain, "lo", divertMark),
		// A packet that has no route never reaches the firewall to be marked.
		f.rule(afterMain, "lo", 0),
	}
}

// routeEgress makes every address local to what comes over the veth, sends the
// replies back, and returns the families that the namespace has.
func routeEgress() ([]family, error) {
	link, err := linkUp(egressLink)
	if err != nil {
		return nil, err
	}
	var families []family
	for _, f := range []family{ipv4, ipv6} {
		err := netlink.RouteAdd(f.defaultRoute(link, unix.RT_TABLE_MAIN))
		if f.off(err) {
			continue
		}
		local := &netlink.Route{
			Dst: f.everywhere(), Type: unix.RTN_LOCAL, Scope: netlink.SCOPE_HOST,
			LinkIndex: loopbackIndex, Table: routeTable,
		}
		err = errors.Join(err, netlink.RouteAdd(local),
			netlink.RuleAdd(f.rule(beforeMain, egressLink, 0)))
		if err != nil {
			return nil, explain("route the egress namespace", err, routingFeatures)
		}
		families = append(families, f)
	}
	return families, nil
}

// routeFenced gives the fenced end its addresses and leads traffic to it.
func routeFenced(families []family, shared bool) error {
	link, err := netlink.LinkByName(fencedLink)
	if err != nil {
		return fmt.Errorf("find %s: %w", fencedLink, err)
	}
	for _, f := range families {
		err := netlink.AddrAdd(link, &netlink.Addr{
			IPNet: netlink.NewIPNet(f.address.AsSlice()),
			Flags: unix.IFA_F_NODAD | unix.IFA_F_NOPREFIXROUTE,
		})
		switch {
		case f.off(err):
			continue
		case err != nil:
			return fmt.Errorf("give %s the address %s: %w", fencedLink, f.address, err)
		case shared:
			err = f.divert(link)
		default:
			err = netlink.RouteAdd(f.defaultRoute(link, unix.RT_TABLE_MAIN))
		}
		if err != nil && !f.off(err) { // an engine may have turned IPv6 off just now
			return explain("route to the gate", err, routingFeatures)
		}
	}
	if !shared {
		return nil
	}
	// The gate answers from addresses that the main table expects on the
	// engine's link. Of this setting and the one for "all", the higher counts.
	return os.WriteFile("/proc/sys/net/ipv4/conf/"+fencedLink+"/rp_filter", []byte("2"), 0)
}

func (f family) divert(link netlink.Link) error {
	for _, r := range f.diversions() {
		if err := netlink.RuleAdd(r); err != nil && !errors.Is(err, unix.EEXIST) {
			return err
		}
	}
	return netlink.RouteAdd(f.defaultRoute(link, routeTable))
}

func deleteDiversions() error {
	for _, f := range []family{ipv4, ipv6} {
		for _, r := range f.diversions() {
			if err := netlink.RuleDel(r); err != nil && !errors.Is(err, unix.ENOENT) && !f.off(err) {
				return fmt.Errorf("delete a routing rule: %w", err)
			}
		}
	}
	return nil
}
