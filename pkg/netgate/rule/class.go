package rule

import (
	"net/netip"
	"slices"
	"sync"
)

// class is a kind of address, worded to follow "is".
type class string

const (
	public      class = "a public address"
	private     class = "a private address"
	loopback    class = "a loopback address"
	linkLocal   class = "a link-local address"
	multicast   class = "a multicast address"
	broadcast   class = "the broadcast address"
	unspecified class = "an unspecified address"
	metadata    class = "a cloud metadata address"
	own         class = "an address of the host"
)

// guarded reports whether only an address rule that names it opens an address.
func (c class) guarded() bool { return c != public && c != private }

type block struct {
	netip.Prefix
	class class
}

// blocks lists what is not public. The first match counts.
var blocks = sync.OnceValue(func() []block {
	var all []block
	add := func(c class, prefixes ...string) {
		for _, p := range prefixes {
			all = append(all, block{netip.MustParsePrefix(p), c})
		}
	}
	add(loopback, "127.0.0.0/8", "::1/128")
	add(unspecified, "0.0.0.0/8", "::/128") // Linux connects these to loopback
	add(linkLocal, "169.254.0.0/16", "fe80::/10")
	add(multicast, "224.0.0.0/4", "ff00::/8")
	add(broadcast, "255.255.255.255/32")
	// Those outside link-local: Alibaba, Azure, Oracle, AWS, Google.
	add(metadata, "100.100.100.200/32", "168.63.129.16/32", "192.0.0.192/32", "fd00:ec2::/64", "fd20:ce::254/128")
	add(private, "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "192.0.0.0/24", "240.0.0.0/4",
		"fc00::/7", "fec0::/10", "64:ff9b:1::/48")
	return all
})

// classify returns the class of a, and the length that the prefix of a rule
// holding a must have to name it. host lists the host's own addresses.
func classify(a netip.Addr, host []netip.Addr) (c class, bits int) {
	isOwn := slices.ContainsFunc(host, func(h netip.Addr) bool { return plain(h) == a })
	if isOwn && !a.IsLoopback() {
		return own, a.BitLen()
	}
	for _, b := range blocks() {
		if b.Contains(a) {
			if b.class.guarded() {
				bits = b.Bits()
			}
			return b.class, bits
		}
	}
	if inner, ok := embedded(a); ok {
		c, _ = classify(inner, host)
		if c.guarded() {
			bits = a.BitLen()
		}
		return c, bits
	}
	return public, 0
}

// plain strips the two spellings that keep an address from matching a prefix.
func plain(a netip.Addr) netip.Addr { return a.Unmap().WithZone("") }

// embedded returns the IPv4 address to which a translator or a tunnel would
// deliver a packet for a.
func embedded(a netip.Addr) (netip.Addr, bool) {
	if !a.Is6() || a.IsLoopback() || a.IsUnspecified() {
		return netip.Addr{}, false
	}
	b := a.As16()
	switch head := [12]byte(b[:12]); {
	case head == [12]byte{0, 0x64, 0xff, 0x9b}, head == [12]byte{}: // NAT64, IPv4-compatible
		return netip.AddrFrom4([4]byte(b[12:])), true
	case b[0] == 0x20 && b[1] == 0x02: // 6to4
		return netip.AddrFrom4([4]byte(b[2:6])), true
	}
	return netip.Addr{}, false
}
