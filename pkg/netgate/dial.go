package netgate

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/gatelog"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
)

const (
	dialTimeout = 30 * time.Second
	// dialStagger is how long an address may hang before the next is tried too (RFC 8305).
	dialStagger = 250 * time.Millisecond
	// proxiedLookupWait is short: behind a proxy, outside names may never resolve.
	proxiedLookupWait = time.Second
)

func newDialer(mark uint32) *net.Dialer {
	// The client's own probes end at the gate, so the gate's must find a dead server. Go's
	// count of them is also the kernel's default, and setting it would cost a system call.
	d := &net.Dialer{Timeout: dialTimeout, KeepAliveConfig: net.KeepAliveConfig{Enable: true, Count: -1}}
	if mark != 0 {
		d.Control = func(_, _ string, c syscall.RawConn) error {
			var err error
			controlErr := c.Control(func(fd uintptr) {
				err = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_MARK, int(mark))
			})
			return cmp.Or(controlErr, os.NewSyscallError("set SO_MARK", err))
		}
	}
	return d
}

// reach resolves and dials an admitted route, directly or through the proxy.
// If it returns nil, the route's entry says why.
func (g *Gate) reach(ctx context.Context, r *route) *net.TCPConn {
	var a attempt
	switch proxied := g.locate(ctx, r); {
	case proxied:
		a.conn, a.err = g.tunnel(ctx, r.target)
	case len(r.addrs) > 0:
		a = dial(g.dialer, r.addrs, r.target.Port)
		r.entry.Address = a.addr
	}
	if status, ok := errors.AsType[proxyStatus](a.err); ok && status < http.StatusInternalServerError {
		r.entry = newEntry(r.entry.Kind, r.target, rule.Decision{Reason: status.Error()})
	} else if a.err != nil {
		r.entry.Error = a.err.Error()
	}
	return a.conn
}

// locate resolves a route, and reports whether to ask the proxy for it. The
// addresses of a proxied name are judged too, if the uplink knows them.
func (g *Gate) locate(ctx context.Context, r *route) (proxied bool) {
	if !g.proxied(r.target) {
		g.resolve(ctx, r)
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, proxiedLookupWait)
	defer cancel()
	g.resolve(ctx, r)
	// A loopback address is dialled directly: the proxy's loopback is not the one that a rule opened.
	if !r.entry.Allowed() || slices.ContainsFunc(r.addrs, netip.Addr.IsLoopback) {
		return false
	}
	// The proxy may know names that lead into a private network. Where we cannot tell, @internet does not hold.
	if len(r.addrs) == 0 && r.entry.Rule == rule.Internet().String() {
		r.entry.Verdict, r.entry.Error = gatelog.Deny, ""
		r.entry.Reason = "it does not resolve here, so it is not known to be public"
		r.entry.Fix = "--allow " + r.target.Rule().String()
		return false
	}
	r.entry.Error = ""
	return true
}

// attempt is the outcome of dialling one address.
type attempt struct {
	addr netip.Addr
	conn *net.TCPConn
	err  error
}

// dial returns the first attempt to succeed, or else the first to fail.
// net.Dialer does as much, but only for a name that it resolves itself.
func dial(d *net.Dialer, addrs []netip.Addr, port uint16) attempt {
	try := func(ctx context.Context, addr netip.Addr) attempt {
		// DialTCP would bind first, and so take a port that no connection to another server could share.
		conn, err := d.DialContext(ctx, "tcp", netip.AddrPortFrom(addr, port).String())
		tcp, _ := conn.(*net.TCPConn) // nil with an error
		return attempt{addr, tcp, err}
	}
	if len(addrs) == 1 {
		return try(context.Background(), addrs[0])
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	results := make(chan attempt)
	var failures []attempt
	for started := 0; len(failures) < len(addrs); {
		var stagger <-chan time.Time
		if started < len(addrs) {
			go func(addr netip.Addr) { try(ctx, addr).deliver(ctx, results) }(addrs[started])
			started++
			stagger = time.After(dialStagger)
		}
		select {
		case a := <-results:
			if a.err == nil {
				return a
			}
			failures = append(failures, a)
		case <-stagger:
		}
	}
	return failures[0]
}

// deliver hands over a, or closes it if another attempt has won.
func (a attempt) deliver(ctx context.Context, results chan<- attempt) {
	select {
	case results <- a:
	case <-ctx.Done():
		if a.err == nil {
			_ = a.conn.Close()
		}
	}
}
