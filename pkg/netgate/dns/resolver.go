package dns

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/sync/singleflight"
)

const (
	lookupTimeout = 20 * time.Second
	maxCached     = 1024
	// Without minTTL, a server that answers with a TTL of 0 would be asked for every connection.
	minTTL, maxTTL = time.Second, time.Minute
)

var (
	errNotFound = errors.New("no such host")
	errNoServer = errors.New("resolv.conf lists no name server")
)

// Uplink is the network in which a Resolver looks names up.
type Uplink struct {
	// ResolvConf and Hosts are read again when their size or time changes.
	// nil means none.
	ResolvConf, Hosts *os.File
	// Dial connects to a name server.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// Shared says that the uplink is the fenced namespace itself, so that a
	// name server in it may send our queries back to our own Server.
	Shared bool
}

// Resolver finds real addresses. Unlike net.Resolver it opens no file, and it
// applies the search list only on request. It is safe for concurrent use.
type Resolver struct {
	uplink  Uplink
	conf    watched[dns.ClientConfig]
	hosts   watched[hostsFile]
	flights singleflight.Group

	mu      sync.Mutex
	cache   map[string]answer
	pending map[string]*pending // by cookie
}

// answer is the result of a lookup that found addresses.
type answer struct {
	addrs   []netip.Addr
	expires time.Time
	// conf is what it was found under. On another network, a name may mean another host.
	conf *dns.ClientConfig
}

// NewResolver returns a Resolver for an uplink.
func NewResolver(uplink Uplink) *Resolver {
	return &Resolver{
		uplink:  uplink,
		conf:    watched[dns.ClientConfig]{file: uplink.ResolvConf, parse: parseResolvConf},
		hosts:   watched[hostsFile]{file: uplink.Hosts, parse: parseHosts},
		cache:   make(map[string]answer),
		pending: make(map[string]*pending),
	}
}

// SetFiles replaces the uplink's resolv.conf and hosts file.
func (r *Resolver) SetFiles(resolvConf, hosts *os.File) {
	r.conf.set(resolvConf)
	r.hosts.set(hosts)
}

// Names returns the names that the hosts file gives addr. The caller must not
// change the result.
func (r *Resolver) Names(addr netip.Addr) []string { return r.hosts.get().names[addr] }

// Lookup returns at least one address of a name given in lower case with no
// final dot. search applies resolv.conf's search list. The caller must not
// change the result.
func (r *Resolver) Lookup(ctx context.Context, name string, search bool) ([]netip.Addr, error) {
	if addrs := r.hosts.get().addrs[name]; len(addrs) > 0 {
		return addrs, nil
	}
	if !search {
		name += "."
	}
	conf := r.conf.get()
	if a, ok := r.cached(conf, name); ok {
		return a.addrs, nil
	}
	// A lookup that still waits for the servers of another network is not one to join.
	flight := fmt.Sprintf("%p %s", conf, name)
	select {
	case result := <-r.flights.DoChan(flight, func() (any, error) { return r.search(conf, name) }):
		if result.Err != nil {
			return nil, fmt.Errorf("lookup: %w", result.Err)
		}
		return result.Val.(answer).addrs, nil
	case <-ctx.Done():
		return nil, fmt.Errorf("lookup: %w", ctx.Err())
	}
}

// search serves every caller that waits for name, so it obeys none's context.
func (r *Resolver) search(conf *dns.ClientConfig, name string) (answer, error) {
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	failure := errNotFound
	for _, fqdn := range conf.NameList(name) {
		if _, ok := dns.IsDomainName(fqdn); !ok {
			continue
		}
		a, err := r.addresses(ctx, conf, fqdn)
		if len(a.addrs) > 0 {
			a.conf = conf
			r.remember(name, a)
			return a, nil
		}
		if err != nil {
			failure = err
		}
	}
	return answer{}, failure
}

func (r *Resolver) cached(conf *dns.ClientConfig, name string) (answer, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	a := r.cache[name]
	return a, a.conf == conf && time.Now().Before(a.expires)
}

func (r *Resolver) remember(name string, a answer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.cache) >= maxCached {
		clear(r.cache)
	}
	r.cache[name] = a
}
