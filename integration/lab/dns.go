package lab

import (
	"net"
	"strings"

	"github.com/miekg/dns"
)

// zone holds the names that do not resolve to WebAddr.
var zone = map[string]string{
	"b.test":          OtherAddr,
	"v6.test":         V6Addr,
	"private.a.test":  PrivateAddr,
	"self.a.test":     HostAddr,
	"loopback.a.test": "127.0.0.1",
	"missing.a.test":  "",
}

func serveDNS() error {
	udp, err := net.ListenPacket("udp", DNSAddr+":53")
	if err != nil {
		return err
	}
	tcp, err := net.Listen("tcp", DNSAddr+":53")
	if err != nil {
		return err
	}
	for _, server := range []*dns.Server{{PacketConn: udp}, {Listener: recorded{tcp}}} {
		server.Handler = dns.HandlerFunc(answer)
		go func() { _ = server.ActivateAndServe() }() // until the tests end
	}
	return nil
}

func answer(w dns.ResponseWriter, query *dns.Msg) {
	question := query.Question[0] // the server has refused any other number
	name := strings.TrimSuffix(strings.ToLower(question.Name), ".")
	note(DNS, w.LocalAddr(), name, "")

	addr, listed := zone[name]
	if !listed && strings.HasSuffix(name, ".test") {
		addr = WebAddr
	}
	reply := new(dns.Msg).SetReply(query)
	reply.RecursionAvailable = true
	header := dns.RR_Header{Name: question.Name, Rrtype: question.Qtype, Class: dns.ClassINET, Ttl: 60}
	switch ip := net.ParseIP(addr); {
	case ip == nil:
		reply.Rcode = dns.RcodeNameError
	case question.Qtype == dns.TypeA && ip.To4() != nil:
		reply.Answer = []dns.RR{&dns.A{Hdr: header, A: ip}}
	case question.Qtype == dns.TypeAAAA && ip.To4() == nil:
		reply.Answer = []dns.RR{&dns.AAAA{Hdr: header, AAAA: ip}}
	case question.Qtype == dns.TypeTXT:
		reply.Answer = []dns.RR{&dns.TXT{Hdr: header, Txt: []string{"about " + name}}}
	case question.Qtype == dns.TypeSRV:
		reply.Answer = []dns.RR{&dns.SRV{Hdr: header, Port: 7, Target: "db.a.test."}}
	case question.Qtype == dns.TypeMX:
		reply.Answer = []dns.RR{&dns.MX{Hdr: header, Mx: "mail.a.test."}}
	}
	_ = w.WriteMsg(reply)
}
