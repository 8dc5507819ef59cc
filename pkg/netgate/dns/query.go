package dns

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"
)

const (
	// otherFamilyWait is how long one family's addresses wait for the other's.
	// Some name servers drop AAAA queries.
	otherFamilyWait = 300 * time.Millisecond
	maxPerFamily    = 16
)

// addresses asks for both families at once. IPv4 comes first in the result,
// which is empty, with no error, if the name has no address.
func (r *Resolver) addresses(ctx context.Context, conf *dns.ClientConfig, fqdn string) (answer, error) {
	type result struct {
		records []dns.RR
		err     error
	}
	results := make(chan result, 2)
	for _, qtype := range []uint16{dns.TypeA, dns.TypeAAAA} {
		go func() {
			records, err := r.query(ctx, conf, dns.Question{Name: fqdn, Qtype: qtype, Qclass: dns.ClassINET})
			results <- result{records, err}
		}()
	}
	a := answer{expires: time.Now().Add(maxTTL)}
	var failure error
	var giveUp <-chan time.Time
	for range cap(results) {
		select {
		case res := <-results:
			if res.err != nil && !errors.Is(res.err, errNotFound) {
				failure = res.err
			}
			a.add(res.records)
			if len(a.addrs) > 0 {
				giveUp = time.After(otherFamilyWait)
			}
		case <-giveUp:
		}
	}
	slices.SortStableFunc(a.addrs, func(x, y netip.Addr) int { return x.BitLen() - y.BitLen() })
	return a, failure
}

func (a *answer) add(records []dns.RR) {
	limit := len(a.addrs) + maxPerFamily
	for _, record := range records {
		var ip net.IP
		switch record := record.(type) {
		case *dns.A:
			ip = record.A
		case *dns.AAAA:
			ip = record.AAAA
		}
		if addr, ok := netip.AddrFromSlice(ip); ok && len(a.addrs) < limit {
			a.addrs = append(a.addrs, addr.Unmap())
		}
		ttl := max(time.Duration(record.Header().Ttl)*time.Second, minTTL)
		if expires := time.Now().Add(ttl); expires.Before(a.expires) {
			a.expires = expires
		}
	}
}

// query tries each name server in turn until one knows the answer.
func (r *Resolver) query(ctx context.Context, conf *dns.ClientConfig, q dns.Question) ([]dns.RR, error) {
	query := newQuery(q)
	if r.uplink.Shared {
		defer r.tag(query)()
	}
	failure := errNoServer
	timeout := time.Duration(conf.Timeout) * time.Second
	for range min(conf.Attempts, 5) { // resolv.conf(5) has the same cap
		for _, host := range conf.Servers {
			server, err := netip.ParseAddr(host)
			if err != nil {
				continue
			}
			reply, err := r.exchange(ctx, query, "udp", server, timeout)
			// A server that insists on a cookie of its own waives it over TCP.
			if reply != nil && (reply.Truncated || reply.Rcode == dns.RcodeBadCookie) {
				reply, err = r.exchange(ctx, query, "tcp", server, timeout)
			}
			switch {
			case err != nil:
				failure = fmt.Errorf("name server %s: %w", server, err)
			case reply.Rcode == dns.RcodeSuccess:
				return reply.Answer, nil
			case reply.Rcode == dns.RcodeNameError:
				return nil, errNotFound
			default:
				failure = fmt.Errorf("name server %s answered %s", server, dns.RcodeToString[reply.Rcode])
			}
		}
	}
	return nil, failure
}

func newQuery(q dns.Question) *dns.Msg { return new(dns.Msg).SetQuestion(q.Name, q.Qtype) }

// exchange may return a reply with an error: one cut off inside a record.
func (r *Resolver) exchange(
	ctx context.Context, query *dns.Msg, network string, server netip.Addr, timeout time.Duration,
) (*dns.Msg, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, err := r.uplink.Dial(ctx, network, netip.AddrPortFrom(server, Port).String())
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	client := dns.Client{Timeout: timeout, UDPSize: udpSize}
	reply, _, err := client.ExchangeWithConnContext(ctx, query, &dns.Conn{Conn: conn})
	if err == nil && len(reply.Answer) > 0 && !asks(reply, query.Question[0]) {
		return nil, errors.New("the reply is to another question")
	}
	return reply, err
}

func asks(m *dns.Msg, q dns.Question) bool {
	return len(m.Question) == 1 && m.Question[0].Qtype == q.Qtype && strings.EqualFold(m.Question[0].Name, q.Name)
}
