package dns

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/miekg/dns"
)

// asksForRecords is false for another class, and for operations such as a zone transfer (RFC 6895, section 3.1).
func asksForRecords(q dns.Question) bool {
	const firstOperation = 128
	isOperation := q.Qtype == dns.TypeNone || q.Qtype == dns.TypeOPT ||
		firstOperation <= q.Qtype && q.Qtype < dns.TypeANY
	return q.Qclass == dns.ClassINET && !isOperation
}

// isRelayed reports whether a question is for records that clients need as they are, such as those behind mongodb+srv.
func isRelayed(q dns.Question) bool {
	switch q.Qtype {
	case dns.TypeA, dns.TypeAAAA, dns.TypeANY: // the addresses are a whole answer to ANY (RFC 8482)
		return false
	case dns.TypeHTTPS, dns.TypeSVCB:
		// They hold real addresses, which a rule for the name does not open, and ECH keys, which
		// would hide the server's name from the gate. Without them a client asks for A and AAAA.
		return false
	}
	return asksForRecords(q)
}

// records asks a question of our own making, so nothing else of the sandbox's query leaves. The library
// expands the names in each type of record that may compress them; the data of others is opaque (RFC 3597).
func (r *Resolver) records(q dns.Question) ([]dns.RR, error) {
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	records, err := r.query(ctx, r.conf.get(), dns.Question{Name: strings.ToLower(q.Name), Qtype: q.Qtype})
	records = slices.DeleteFunc(records, func(record dns.RR) bool { return record.Header().Rrtype != q.Qtype })
	for _, record := range records {
		record.Header().Name = q.Name // in place of an alias's target
		if caa, ok := record.(*dns.CAA); ok {
			// The library unpacks this field as it is, but takes a backslash for an escape when it packs it.
			caa.Value = strings.ReplaceAll(caa.Value, `\`, `\\`)
		}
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
