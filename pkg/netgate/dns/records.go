package dns

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/miekg/dns"
)

// isRelayed reports whether a question is for records that clients need as they are, such as
// those behind mongodb+srv. None of them holds an address.
func isRelayed(q dns.Question) bool {
	types := []uint16{dns.TypeSRV, dns.TypeTXT, dns.TypeMX, dns.TypeNS, dns.TypeCNAME, dns.TypeSOA, dns.TypeCAA}
	return q.Qclass == dns.ClassINET && slices.Contains(types, q.Qtype)
}

// records asks a question of our own making, so nothing else of the sandbox's query leaves.
func (r *Resolver) records(q dns.Question) ([]dns.RR, error) {
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	records, err := r.query(ctx, r.conf.get(), dns.Question{Name: strings.ToLower(q.Name), Qtype: q.Qtype, Qclass: q.Qclass})
	records = slices.DeleteFunc(records, func(record dns.RR) bool { return record.Header().Rrtype != q.Qtype })
	for _, record := range records {
		record.Header().Name = q.Name // in place of an alias's target
	}
	return records, err
}

// maySearch reports whether a client that shares our resolv.conf may have made a name by its search list.
func (r *Resolver) maySearch(fqdn string) bool {
	return r.uplink.Shared && slices.ContainsFunc(r.conf.get().Search, func(domain string) bool {
		return dns.IsSubDomain(dns.Fqdn(domain), fqdn)
	})
}

// lacks reports whether a name is known to have no address.
func (r *Resolver) lacks(fqdn string) bool {
	_, err := r.Lookup(context.Background(), strings.ToLower(strings.TrimSuffix(fqdn, ".")), false)
	return errors.Is(err, errNotFound)
}
