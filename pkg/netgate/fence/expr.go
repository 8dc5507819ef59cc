package fence

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// A rule is a list of terms: tests that must all hold, then what to do.
type (
	rule []term
	term []expr.Any
)

func (r rule) expressions() []expr.Any { return slices.Concat(r...) }

// register is the only one in use: each term loads what it needs.
const register = unix.NFT_REG_1

func equals(value ...byte) expr.Any {
	return &expr.Cmp{Op: expr.CmpOpEq, Register: register, Data: value}
}

func meta(key expr.MetaKey, value ...byte) term {
	return term{&expr.Meta{Key: key, Register: register}, equals(value...)}
}

func tracked(key expr.CtKey, value ...byte) term {
	return term{&expr.Ct{Key: key, Register: register}, equals(value...)}
}

func header(base expr.PayloadBase, offset, length uint32) expr.Any {
	return &expr.Payload{Base: base, Offset: offset, Len: length, DestRegister: register}
}

func load(value []byte) expr.Any { return &expr.Immediate{Register: register, Data: value} }

func markBytes(m uint32) []byte { return binary.NativeEndian.AppendUint32(nil, m) }
func portBytes(p uint16) []byte { return binary.BigEndian.AppendUint16(nil, p) }

// Without the final NUL a name would match as a prefix.
func arrivesBy(link string) term { return meta(expr.MetaKeyIIFNAME, []byte(link+"\x00")...) }
func leavesBy(link string) term  { return meta(expr.MetaKeyOIFNAME, []byte(link+"\x00")...) }

func isIPv4() term                 { return meta(expr.MetaKeyNFPROTO, unix.NFPROTO_IPV4) }
func protocol(number byte) term    { return meta(expr.MetaKeyL4PROTO, number) }
func mark(m uint32) term           { return meta(expr.MetaKeyMARK, markBytes(m)...) }
func connectionMark(m uint32) term { return tracked(expr.CtKeyMARK, markBytes(m)...) }
func isOriginal() term             { return tracked(expr.CtKeyDIRECTION, 0) }
func isReply() term                { return tracked(expr.CtKeyDIRECTION, 1) }

// destination matches packets for an address.
func destination(addr netip.Addr) term {
	if addr.Is4() {
		return append(isIPv4(), header(expr.PayloadBaseNetworkHeader, 16, 4), equals(addr.AsSlice()...))
	}
	isIPv6 := meta(expr.MetaKeyNFPROTO, unix.NFPROTO_IPV6)
	return append(isIPv6, header(expr.PayloadBaseNetworkHeader, 24, 16), equals(addr.AsSlice()...))
}

func toPort(p uint16) term {
	return term{header(expr.PayloadBaseTransportHeader, 2, 2), equals(portBytes(p)...)}
}

// not inverts a term that has a single comparison, at its end.
func not(t term) term {
	t[len(t)-1].(*expr.Cmp).Op = expr.CmpOpNeq
	return t
}

// lookup matches what Sockets.DNS can receive.
func lookup() term { return slices.Concat(isIPv4(), protocol(unix.IPPROTO_UDP), toPort(dnsPort)) }

// unanswered matches the first packet of a TCP connection, until [Packet.Accept] sends it again.
func unanswered() term {
	isSYN := term{
		header(expr.PayloadBaseTransportHeader, tcpFlags, 1),
		&expr.Bitwise{
			SourceRegister: register, DestRegister: register,
			Len: 1, Mask: []byte{flagSYN | flagRST | flagACK}, Xor: []byte{0},
		},
		equals(flagSYN),
	}
	return slices.Concat(protocol(unix.IPPROTO_TCP), isSYN, not(mark(acceptedMark)))
}

// toTap gives the namespace's [Tap] a copy of a packet.
func toTap() term { return term{&expr.Log{Key: 1 << unix.NFTA_LOG_GROUP, Group: logGroup}} }

// neighbourDiscovery matches IPv6's counterpart of ARP, which takes CAP_NET_RAW to forge.
func neighbourDiscovery() term {
	const routerSolicitation, neighbourAdvertisement = 133, 136
	return append(protocol(unix.IPPROTO_ICMPV6), header(expr.PayloadBaseTransportHeader, 0, 1),
		&expr.Range{
			Op: expr.CmpOpEq, Register: register, FromData: []byte{routerSolicitation},
			ToData: []byte{neighbourAdvertisement},
		})
}

func setMark(m uint32) term {
	return term{load(markBytes(m)), &expr.Meta{Key: expr.MetaKeyMARK, Register: register, SourceRegister: true}}
}

func setConnectionMark(m uint32) term {
	return term{load(markBytes(m)), &expr.Ct{Key: expr.CtKeyMARK, Register: register, SourceRegister: true}}
}

// tproxy gives a packet of family f to the listener, and ends the rule for any other.
func tproxy(f family) term {
	return term{load(portBytes(relayPort)), &expr.TProxy{Family: byte(f.id), RegPort: register}}
}

func accept() term { return term{&expr.Verdict{Kind: expr.VerdictAccept}} }
func drop() term   { return term{&expr.Verdict{Kind: expr.VerdictDrop}} }
func reset() term  { return term{&expr.Reject{Type: unix.NFT_REJECT_TCP_RST}} }
