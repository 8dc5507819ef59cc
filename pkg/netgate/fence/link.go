package fence

import (
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const (
	fencedLink = "aisb0"
	egressLink = "gate0"
	// loopbackIndex is the index of lo in every namespace.
	loopbackIndex = 1
)

// A link without ARP sends frames to its own address. Both ends have this one,
// so there is no neighbour to resolve and no duplicate address to wait for.
var linkAddress = net.HardwareAddr{0x02, 'a', 'i', 's', 'b', 0}

// addVeth joins the current namespace to fenced. Each end is made where it
// will stay, because moving a link waits for an RCU grace period.
func addVeth(fenced *os.File) error {
	attrs := netlink.NewLinkAttrs()
	attrs.Name, attrs.HardwareAddr, attrs.Flags = egressLink, linkAddress, net.FlagUp
	veth := netlink.NewVeth(attrs)
	veth.PeerName, veth.PeerHardwareAddr = fencedLink, linkAddress
	veth.PeerNamespace = netlink.NsFd(int(fenced.Fd()))

	err := netlink.LinkAdd(veth)
	if errors.Is(err, unix.EEXIST) {
		if err := inside(fenced, deleteVeth); err != nil {
			return err
		}
		err = netlink.LinkAdd(veth)
	}
	if err != nil {
		return explain("create a veth pair", err, "CONFIG_VETH")
	}
	return inside(fenced, func() error {
		_, err := linkUp(fencedLink)
		return err
	})
}

// deleteVeth removes the fenced end, which the kernel may be removing already.
func deleteVeth() error {
	link, err := netlink.LinkByName(fencedLink)
	if err == nil {
		err = netlink.LinkDel(link)
	}
	if err == nil || errors.Is(err, unix.ENODEV) || errors.As(err, &netlink.LinkNotFoundError{}) {
		return nil
	}
	return fmt.Errorf("delete %s: %w", fencedLink, err)
}

// linkUp readies one end of the veth. Looking a link up also makes the kernel
// act on a pending change of carrier, before which it drops every packet.
func linkUp(name string) (netlink.Link, error) {
	link, err := netlink.LinkByName(name)
	if err == nil {
		err = errors.Join(netlink.LinkSetARPOff(link), netlink.LinkSetUp(link), loopbackUp())
	}
	if err != nil {
		return nil, fmt.Errorf("bring %s up: %w", name, err)
	}
	return link, nil
}

func loopbackUp() error {
	if err := netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: loopbackIndex}}); err != nil {
		return fmt.Errorf("bring lo up: %w", err)
	}
	return nil
}
