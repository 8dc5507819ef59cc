package dns

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"net/netip"
	"time"

	"github.com/miekg/dns"
)

// Docker's name server, 127.0.0.11, forwards what it does not know from inside
// the container's namespace. The fence cannot tell that from the container's
// own traffic, so our lookup comes back to our Server:
//
//	Resolver -> 127.0.0.11 -> (fence) -> Server -> the outside name server
//
// A random cookie, which the container never sees, tells the Server that such a
// query is ours and must really be sent on.

const (
	cookieLen      = 8  // the size of a client cookie (RFC 7873)
	maxForwards    = 16 // for one query: room for several servers and retries
	forwardTimeout = 4 * time.Second
)

// pending is one of our queries that has not been answered yet.
type pending struct {
	question dns.Question
	forwards int
}

// tag gives query a cookie that is recognized until done is called.
func (r *Resolver) tag(query *dns.Msg) (done func()) {
	var random [cookieLen]byte
	rand.Read(random[:])
	cookie := hex.EncodeToString(random[:])
	opt := query.SetEdns0(udpSize, false).IsEdns0()
	opt.Option = append(opt.Option, &dns.EDNS0_COOKIE{Code: dns.EDNS0COOKIE, Cookie: cookie})

	r.mu.Lock()
	defer r.mu.Unlock()
	r.pending[cookie] = &pending{question: query.Question[0]}
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.pending, cookie)
	}
}

// Expecting reports whether one of the Resolver's queries may come back now.
func (r *Resolver) Expecting() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.pending) > 0
}

// claim reports whether query is one of ours, come back, and counts it.
func (r *Resolver) claim(query *dns.Msg) bool {
	opt := query.IsEdns0()
	if opt == nil {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, option := range opt.Option {
		if cookie, ok := option.(*dns.EDNS0_COOKIE); ok {
			if p := r.pending[cookie.Cookie]; p != nil && p.forwards < maxForwards && asks(query, p.question) {
				p.forwards++
				return true
			}
		}
	}
	return false
}

// forward asks server the question of a claimed query. Nothing else of the
// query leaves, the cookie included.
func (r *Resolver) forward(query *dns.Msg, network string, server netip.Addr) *dns.Msg {
	q := query.Question[0]
	q.Name = dns.CanonicalName(q.Name)
	reply, err := r.exchange(context.Background(), newQuery(q), network, server, forwardTimeout)
	if err != nil && (reply == nil || !reply.Truncated) {
		return newReply(query, dns.RcodeServerFailure)
	}
	reply.Id, reply.Question, reply.Compress = query.Id, query.Question, true
	return reply
}
