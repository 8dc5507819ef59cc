package dns

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/net/ipv4"
	"golang.org/x/sys/unix"
)

const (
	// Port is the port of name servers.
	Port = 53

	syntheticTTL = 60   // seconds
	udpSize      = 1232 // fits any path unfragmented
	maxQuery     = 4096
	maxWaiting   = 256 // queries that wait for a name server
	tcpIdle      = 10 * time.Second
)

// Server answers the sandbox's queries.
type Server struct {
	// Admit judges a name, as it came but in presentation form. It returns the
	// name's synthetic address, or false to deny that the name exists.
	Admit func(name string) (netip.Addr, bool)
	// Open, if set, takes the place of Admit. It returns a name's real
	// addresses, and may wait for them.
	Open func(name string) []netip.Addr
	// Name, if set, returns the name that a synthetic address stands for, to answer a reverse lookup with.
	Name func(netip.Addr) (string, bool)
	// Relays, if set, is asked before a lookup of an admitted name leaves for its other records, such
	// as SRV and TXT. Those come from Upstream. If it returns false, the name is said not to exist.
	Relays func(name string) bool
	// Verifies, if set, reports whether an admitted name may be a guess of the search list. Below a search
	// domain it is then looked up, since a client goes on to its next guess only if the name does not exist.
	Verifies func(name string) bool
	// Upstream is asked for those, and to recognize and finish its own lookups.
	Upstream *Resolver
}

// ServeUDP answers the queries on an IPv4 socket that has IP_PKTINFO set, each
// from the address that it was sent to, until the socket fails or is closed.
func (s *Server) ServeUDP(conn *net.UDPConn) error {
	buf, oob := make([]byte, maxQuery), ipv4.NewControlMessage(ipv4.FlagDst)
	waiting := make(chan struct{}, maxWaiting)
	for {
		n, oobLen, _, client, err := conn.ReadMsgUDPAddrPort(buf, oob)
		if errors.Is(err, unix.ENOMEM) || errors.Is(err, unix.ENOBUFS) {
			continue
		} else if err != nil {
			return fmt.Errorf("read a DNS query: %w", err)
		}
		var control ipv4.ControlMessage
		query := new(dns.Msg)
		if control.Parse(oob[:oobLen]) != nil || query.Unpack(buf[:n]) != nil || query.Response {
			continue
		}
		send := func(reply *dns.Msg) {
			size := dns.MinMsgSize
			if opt := query.IsEdns0(); opt != nil {
				size = int(opt.UDPSize())
			}
			reply.Truncate(size)
			if packet, err := reply.Pack(); err == nil {
				from := ipv4.ControlMessage{Src: control.Dst}
				_, _, _ = conn.WriteMsgUDPAddrPort(packet, from.Marshal(), client) // if lost, the client asks again
			}
		}
		if server, ok := netip.AddrFromSlice(control.Dst); ok && s.Upstream.claim(query) {
			go func() { send(s.Upstream.forward(query, "udp", server.Unmap())) }()
		} else if !s.mayWait(query) {
			send(s.answer(query))
		} else if len(waiting) < maxWaiting { // else the client asks again
			waiting <- struct{}{}
			go func() {
				send(s.answer(query))
				<-waiting
			}()
		}
	}
}

// ServeTCP answers the queries on a connection that was meant for server, and
// closes it when it falls idle.
func (s *Server) ServeTCP(conn net.Conn, server netip.Addr) {
	defer conn.Close()
	framed := dns.Conn{Conn: conn}
	buf := make([]byte, maxQuery)
	for conn.SetDeadline(time.Now().Add(tcpIdle)) == nil {
		query := new(dns.Msg)
		n, err := framed.Read(buf)
		if err != nil || query.Unpack(buf[:n]) != nil || query.Response {
			return
		}
		var reply *dns.Msg
		if s.Upstream.claim(query) {
			reply = s.Upstream.forward(query, "tcp", server)
		} else {
			reply = s.answer(query)
		}
		if framed.WriteMsg(reply) != nil {
			return
		}
	}
}

func (s *Server) mayWait(query *dns.Msg) bool {
	return s.Open != nil || slices.ContainsFunc(query.Question, func(q dns.Question) bool {
		return isRelayed(q) || s.verifies(q.Name)
	})
}

func (s *Server) verifies(name string) bool {
	return s.Verifies != nil && s.Upstream.maySearch(name) && s.Verifies(name)
}

func (s *Server) answer(query *dns.Msg) *dns.Msg {
	if query.Opcode != dns.OpcodeQuery {
		return newReply(query, dns.RcodeNotImplemented)
	}
	if len(query.Question) != 1 {
		return newReply(query, dns.RcodeFormatError)
	}
	q := query.Question[0]
	if name, ok := s.reverse(q.Name); ok {
		return syntheticReply(query, &dns.PTR{Hdr: header(q, dns.TypePTR), Ptr: dns.Fqdn(name)})
	}
	if dns.IsSubDomain("localhost.", q.Name) { // RFC 6761
		return addressReply(query, netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback())
	}
	addrs := s.addresses(q.Name)
	// Open refuses no name, and one that has no address may have other records.
	isAdmitted := len(addrs) > 0 || s.Open != nil
	switch {
	case isAdmitted && isRelayed(q) && s.Relays != nil:
		return s.relay(query)
	case len(addrs) == 0, s.verifies(q.Name) && s.Upstream.lacks(q.Name):
		return newReply(query, dns.RcodeNameError)
	}
	return addressReply(query, addrs...)
}

func (s *Server) addresses(name string) []netip.Addr {
	if s.Open != nil {
		return s.Open(name)
	}
	if addr, ok := s.Admit(name); ok {
		return []netip.Addr{addr}
	}
	return nil
}

// reverse returns the name that a synthetic address stands for, given that address's name below in-addr.arpa.
func (s *Server) reverse(fqdn string) (string, bool) {
	backwards, ok := strings.CutSuffix(strings.ToLower(fqdn), ".in-addr.arpa.")
	if !ok || s.Name == nil {
		return "", false
	}
	octets := strings.Split(backwards, ".")
	slices.Reverse(octets)
	addr, err := netip.ParseAddr(strings.Join(octets, "."))
	if err != nil {
		return "", false
	}
	return s.Name(addr)
}

// relay answers a query with the real records.
func (s *Server) relay(query *dns.Msg) *dns.Msg {
	q := query.Question[0]
	if !s.Relays(q.Name) {
		return newReply(query, dns.RcodeNameError)
	}
	records, err := s.Upstream.records(q)
	if errors.Is(err, errNotFound) {
		return newReply(query, dns.RcodeNameError)
	} else if err != nil {
		return newReply(query, dns.RcodeServerFailure)
	}
	reply := newReply(query, dns.RcodeSuccess)
	reply.Answer, reply.Compress = records, true
	return reply
}

func header(q dns.Question, kind uint16) dns.RR_Header {
	return dns.RR_Header{Name: q.Name, Rrtype: kind, Class: dns.ClassINET, Ttl: syntheticTTL}
}

func addressReply(query *dns.Msg, addrs ...netip.Addr) *dns.Msg {
	q := query.Question[0]
	var records []dns.RR
	for _, addr := range addrs {
		if addr.Is4() {
			records = append(records, &dns.A{Hdr: header(q, dns.TypeA), A: addr.AsSlice()})
		} else {
			records = append(records, &dns.AAAA{Hdr: header(q, dns.TypeAAAA), AAAA: addr.AsSlice()})
		}
	}
	return syntheticReply(query, records...)
}

// syntheticReply answers a query about a name that has only the given records.
func syntheticReply(query *dns.Msg, records ...dns.RR) *dns.Msg {
	q := query.Question[0]
	if !asksForRecords(q) {
		return newReply(query, dns.RcodeNotImplemented)
	}
	reply := newReply(query, dns.RcodeSuccess)
	reply.Answer = slices.DeleteFunc(records, func(record dns.RR) bool {
		return q.Qtype != dns.TypeANY && record.Header().Rrtype != q.Qtype
	})
	return reply
}

func newReply(query *dns.Msg, rcode int) *dns.Msg {
	reply := new(dns.Msg).SetRcode(query, rcode)
	// Without this, stub resolvers take an empty answer for a lame referral.
	reply.RecursionAvailable = true
	if query.IsEdns0() != nil {
		reply.SetEdns0(udpSize, false)
	}
	return reply
}
