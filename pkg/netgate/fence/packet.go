package fence

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"
)

const (
	ipv4HeaderLen = 20
	ipv6HeaderLen = 40
	tcpHeaderLen  = 20

	// Offsets in a TCP header, and its flags.
	tcpSequence, tcpAcknowledged, tcpLength, tcpFlags, tcpChecksum = 4, 8, 12, 13, 16
	flagSYN, flagRST, flagACK                                      = 0x02, 0x04, 0x10

	hopLimit = 64
)

// Packet is what a [Tap] has seen: the start of a TCP connection, which waits for
// Accept or Refuse, or else a UDP datagram that was dropped.
type Packet struct {
	From, To netip.AddrPort
	UDP      bool

	tap     *Tap
	segment []byte // from the TCP or UDP header on
}

// parsePacket reads an IP packet. It takes no IPv6 extension header.
func parsePacket(data []byte) (p Packet, ok bool) {
	var from, to netip.Addr
	var protocol byte
	switch {
	case len(data) >= ipv4HeaderLen && data[0]>>4 == 4:
		from, to = netip.AddrFrom4([4]byte(data[12:])), netip.AddrFrom4([4]byte(data[16:]))
		protocol, p.segment = data[9], data[min(len(data), 4*int(data[0]&0xf)):]
	case len(data) >= ipv6HeaderLen && data[0]>>4 == 6:
		from, to = netip.AddrFrom16([16]byte(data[8:])), netip.AddrFrom16([16]byte(data[24:]))
		protocol, p.segment = data[6], data[ipv6HeaderLen:]
	}
	const portsLen = 4
	p.UDP = protocol == unix.IPPROTO_UDP && len(p.segment) >= portsLen
	if !p.UDP && (protocol != unix.IPPROTO_TCP || len(p.segment) < tcpHeaderLen) {
		return Packet{}, false
	}
	p.From = netip.AddrPortFrom(from, binary.BigEndian.Uint16(p.segment))
	p.To = netip.AddrPortFrom(to, binary.BigEndian.Uint16(p.segment[2:]))
	return p, true
}

// Accept lets the handshake go on, so that the connection arrives at a listener of [Sockets].
func (p Packet) Accept() error {
	// The address that a raw socket is given picks only the route. This one leads back in.
	return p.tap.send(tcpPacket(p.From.Addr(), p.To.Addr(), p.segment), familyOf(p.To.Addr()).loopback)
}

// Refuse answers as a closed port does.
func (p Packet) Refuse() error {
	reset := make([]byte, tcpHeaderLen)
	binary.BigEndian.PutUint16(reset, p.To.Port())
	binary.BigEndian.PutUint16(reset[2:], p.From.Port())
	binary.BigEndian.PutUint32(reset[tcpAcknowledged:], binary.BigEndian.Uint32(p.segment[tcpSequence:])+1)
	reset[tcpLength], reset[tcpFlags] = tcpHeaderLen/4<<4, flagRST|flagACK
	return p.tap.send(tcpPacket(p.To.Addr(), p.From.Addr(), reset), p.From.Addr())
}

// tcpPacket puts an IP header before a segment. It also sets the segment's
// checksum, which the kernel leaves unfinished on a virtual link.
func tcpPacket(from, to netip.Addr, segment []byte) []byte {
	addresses := slices.Concat(from.AsSlice(), to.AsSlice())
	length := binary.BigEndian.AppendUint16(nil, uint16(len(segment)))
	segment = slices.Clone(segment)
	binary.BigEndian.PutUint16(segment[tcpChecksum:], 0)
	sum := checksum(slices.Concat(addresses, []byte{0, unix.IPPROTO_TCP}, length, segment))
	binary.BigEndian.PutUint16(segment[tcpChecksum:], sum)
	if to.Is6() {
		return slices.Concat([]byte{6 << 4, 0, 0, 0}, length, []byte{unix.IPPROTO_TCP, hopLimit}, addresses, segment)
	}
	// The kernel fills in the length, the id and the header's checksum.
	header := [12]byte{0: 4<<4 | ipv4HeaderLen/4, 8: hopLimit, 9: unix.IPPROTO_TCP}
	return slices.Concat(header[:], addresses, segment)
}

// checksum is that of RFC 1071.
func checksum(data []byte) uint16 {
	var sum uint32
	for i, b := range data {
		sum += uint32(b) << (8 * (1 - i%2))
	}
	for sum > 0xffff {
		sum = sum&0xffff + sum>>16
	}
	return ^uint16(sum)
}
