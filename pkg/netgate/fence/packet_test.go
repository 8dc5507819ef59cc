package fence

import (
	"net/netip"
	"testing"
)

func TestChecksum(t *testing.T) {
	// The example of RFC 1071, and then with an odd length.
	data := []byte{0x00, 0x01, 0xf2, 0x03, 0xf4, 0xf5, 0xf6, 0xf7}
	if even, odd := checksum(data), checksum(data[:7]); even != ^uint16(0xddf2) || odd != ^uint16(0xdcfb) {
		t.Errorf("got %#x and %#x", even, odd)
	}
}

func FuzzParsePacket(f *testing.F) {
	for _, addr := range []netip.Addr{ipv4.address, ipv6.address} {
		packet := tcpPacket(addr, addr.Next(), make([]byte, tcpHeaderLen))
		for n := range len(packet) + 1 {
			f.Add(packet[:n])
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		p, ok := parsePacket(data)
		if !ok || p.UDP {
			return
		}
		again, ok := parsePacket(tcpPacket(p.From.Addr(), p.To.Addr(), p.segment))
		if !ok || again.From != p.From || again.To != p.To {
			t.Errorf("%+v is sent again as %+v", p, again)
		}
	})
}
