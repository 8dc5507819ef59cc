package dns

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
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
	// Relays, if set, reports whether a lookup of a name may leave.
	// Its records that hold no address, such as SRV and TXT, then come from Upstream.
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

// relay answers a query for records other than addresses.
func (s *Server) relay(query *dns.Msg) *dns.Msg {
	records, err := s.Upstream.records(query.Question[0])
	if errors.Is(err, errNotFound) {
		return newReply(query, dns.RcodeNameError)
	} else if err != nil {
		return newReply(query, dns.RcodeServerFailure)
	}
	reply := newReply(query, dns.RcodeSuccess)
	reply.Answer = records
	return reply
}

func (s *Server) answer(query *dns.Msg) *dns.Msg {
	if query.Opcode != dns.OpcodeQuery {
		return newReply(query, dns.RcodeNotImplemented)
	}
	if len(query.Question) != 1 {
		return newReply(query, dns.RcodeFormatError)
	}
	q := query.Question[0]
	addrs := s.addresses(q.Name)
	if isRelayed(q) && s.Relays != nil && s.Relays(q.Name) {
		return s.relay(query)
	}
	if len(addrs) == 0 || s.verifies(q.Name) && s.Upstream.lacks(q.Name) {
		return newReply(query, dns.RcodeNameError)
	}
	reply := newReply(query, dns.RcodeSuccess)
	header := dns.RR_Header{Name: q.Name, Rrtype: q.Qtype, Class: dns.ClassINET, Ttl: syntheticTTL}
	for _, addr := range addrs {
		switch {
		case q.Qclass != dns.ClassINET:
		case q.Qtype == dns.TypeA && addr.Is4():
			reply.Answer = append(reply.Answer, &dns.A{Hdr: header, A: addr.AsSlice()})
		case q.Qtype == dns.TypeAAAA && addr.Is6():
			reply.Answer = append(reply.Answer, &dns.AAAA{Hdr: header, AAAA: addr.AsSlice()})
		}
	}
	return reply
}

func (s *Server) addresses(name string) []netip.Addr {
	switch {
	case dns.IsSubDomain("localhost.", name): // RFC 6761
		return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}
	case s.Open != nil:
		return s.Open(name)
	}
	if addr, ok := s.Admit(name); ok {
		return []netip.Addr{addr}
	}
	return nil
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
