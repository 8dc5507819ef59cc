// Package netgate is the gate: the only way out of a fenced network namespace.
//
// It answers lookups of listed names with synthetic addresses, accepts every
// TCP connection that the fence diverts to it, judges the destination and the
// host names in the client's bytes, and dials from the network that it runs in.
// It opens no file and runs no program, so it can work in an empty root.
package netgate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/dns"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/fence"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/gatelog"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/intercept"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
	"golang.org/x/sys/unix"
)

const (
	maxConnections = 8192
	tooMany        = "too many connections are open already"
	acceptPause    = 20 * time.Millisecond
)

// Config is a gate's policy and surroundings. The zero Config refuses everything.
type Config struct {
	Allow, Deny []rule.Rule
	// HostPorts are the ports of the gate's loopback that the sandbox may reach.
	HostPorts []uint16
	// HostAddrs are the host's addresses. The gate adds those of its own namespace.
	HostAddrs []netip.Addr
	// Hostname is the sandbox's own name. Unless a rule allows it, its lookups fail and are not logged.
	Hostname string
	// ResolvConf and Hosts are the uplink's files, or nil. They are read again
	// when they change. They say where an allowed name leads, so the sandbox
	// must not be able to write them.
	ResolvConf, Hosts *os.File
	// Refresh, if set, returns what takes the place of those three. The gate calls it at most
	// once a second, when it needs them. A file that has not been replaced must be the same *os.File.
	Refresh func() Host
	// Mark is the SO_MARK of every socket that the gate dials with. A mark other
	// than 0 means that the gate shares an engine's namespace with the container.
	Mark uint32
	// Synthetic holds the addresses that stand for names. Zero means [fence.Synthetic].
	Synthetic netip.Prefix
	// Upstream is the proxy to connect through, if any.
	Upstream Upstream
	// ByAddress answers every lookup with the real addresses, and judges a
	// connection by its address alone: one that a rule names, or that an allowed
	// name was answered with. No byte of a connection is read.
	ByAddress bool
	// Inspector opens the connections to hosts with a secret, or with a method
	// or path rule. Without one, those of the second kind are refused.
	Inspector *intercept.Inspector
	// Log receives the decisions. It is opened with O_APPEND, or nil.
	Log *os.File
	// OnBind, if set, is told that the nth synthetic address stands for a name,
	// before the sandbox is. A gate that is given those Names, by their numbers,
	// has the same addresses for them.
	OnBind func(n int, name string)
	Names  []string
}

// Gate judges and relays the traffic of one network namespace.
type Gate struct {
	changing  sync.Mutex // guards rules
	rules     Rules
	policy    atomic.Pointer[rule.Policy]
	flows     flows
	published legs

	questions questions
	tallying  sync.Mutex // guards tally
	tally     gatelog.Tally

	workers    workers
	handshakes handshakes
	// finishTaps, which Serve sets, returns once all that the taps hold has been read.
	finishTaps atomic.Pointer[func()]

	hostname  string
	hostPorts []uint16
	uplink    uplink
	shared    bool

	byAddress bool
	answered  answered
	upstream  Upstream
	proxied   func(rule.Target) bool

	inspector *intercept.Inspector
	dialer    *net.Dialer
	resolver  *dns.Resolver
	synthetic *dns.Table
	dns       dns.Server
	log       *gatelog.Writer

	connections atomic.Int32
	held        atomic.Int64 // bytes that await judgement, over all connections
}

// New returns a gate. The files in c stay the caller's to close.
func New(c Config) *Gate {
	g := &Gate{
		rules:      Rules{c.Allow, c.Deny},
		flows:      flows{open: make(map[*flow]bool)},
		workers:    workers{jobs: make(chan func())},
		handshakes: handshakes{routes: make(map[ends]*route)},
		questions:  questions{wait: askWait},
		byAddress:  c.ByAddress,
		upstream:   c.Upstream,
		proxied:    c.Upstream.selector(),
		inspector:  c.Inspector,
		hostname:   c.Hostname,
		hostPorts:  c.HostPorts,
		uplink:     uplink{host: c.HostAddrs, refresh: c.Refresh},
		shared:     c.Mark != 0,
		dialer:     newDialer(c.Mark),
		synthetic:  dns.NewTable(cmp.Or(c.Synthetic, fence.Synthetic)),
		log:        gatelog.NewWriter(c.Log),
	}
	g.policy.Store(rule.NewPolicy(c.Allow, c.Deny))
	for _, name := range c.Names {
		g.synthetic.Bind(name)
	}
	g.synthetic.OnBind = c.OnBind
	g.resolver = dns.NewResolver(dns.Uplink{
		ResolvConf: c.ResolvConf, Hosts: c.Hosts, Dial: g.dialer.DialContext, Shared: g.shared,
	})
	g.uplink.resolver = g.resolver
	g.dns = dns.Server{
		Admit: g.admitLookup, Name: g.synthetic.Name, Relays: g.relaysLookup, Verifies: g.verifiesLookup,
		Upstream: g.resolver,
	}
	if c.ByAddress {
		g.dns.Open = g.openLookup
	}
	return g
}

// Serve serves s until one of its sockets fails or is closed, then closes the
// rest and returns that error. Connections in progress are left to finish.
func (g *Gate) Serve(s *fence.Sockets) error {
	defer s.Close()
	if g.shared && len(g.hostPorts) > 0 {
		return errors.New("a gate in an engine's network namespace cannot reach the host's loopback\n" +
			"hint: remove host-port")
	}
	listeners := slices.Concat(s.TCP, s.HostPorts)
	failed := make(chan error, len(listeners)+len(s.Resolvers())+len(s.Taps))
	handle := func(conn *net.TCPConn) { g.handle(conn, conn.LocalAddr().(*net.TCPAddr).AddrPort()) }
	for _, l := range listeners {
		go func() { failed <- accept(l, handle) }()
	}
	for _, c := range s.Resolvers() {
		go func() { failed <- g.dns.ServeUDP(c) }()
	}
	var tapping sync.WaitGroup
	for _, tap := range s.Taps {
		tapping.Go(func() {
			if err := g.serveTap(tap); err != nil {
				failed <- err
			}
		})
	}
	g.finishTaps.Store(new(func() {
		for _, tap := range s.Taps {
			tap.Stop()
		}
		tapping.Wait()
	}))
	return <-failed
}

func accept(l *net.TCPListener, handle func(*net.TCPConn)) error {
	for {
		conn, err := l.AcceptTCP()
		switch {
		case err == nil:
			go handle(conn)
		case isShortage(err):
			time.Sleep(acceptPause) // the client waits in the backlog
		default:
			return fmt.Errorf("accept a connection: %w", err)
		}
	}
}

func isShortage(err error) bool {
	var errno unix.Errno
	return errors.As(err, &errno) &&
		slices.Contains([]unix.Errno{unix.EMFILE, unix.ENFILE, unix.ENOBUFS, unix.ENOMEM}, errno)
}

// Check returns the decision that a connection to t would meet. It looks up an
// allowed name, but dials nothing else and logs nothing.
func (g *Gate) Check(ctx context.Context, t rule.Target) gatelog.Entry {
	r := g.admit(t)
	if r.entry.Allowed() {
		g.locate(ctx, r)
	}
	return r.entry
}

// record logs a decision. One that cannot be logged is enforced all the same:
// a full disk neither opens the network nor takes it away.
func (g *Gate) record(e gatelog.Entry) {
	e.Time = time.Now().UTC()
	_ = g.log.Write(e)
	g.tallying.Lock()
	defer g.tallying.Unlock()
	g.tally.Add(e)
}

// Flush logs the last datagrams and the bytes of the connections that are still open,
// and fails if the log could not take all. It is the last call before the gate's process exits.
func (g *Gate) Flush() error {
	if finish := g.finishTaps.Load(); finish != nil {
		(*finish)()
	}
	for _, f := range g.flows.all() {
		f.end()
	}
	return g.log.Flush()
}

// EmptyLog is [gatelog.Writer.Empty] for the gate's log.
func (g *Gate) EmptyLog(size int64) { g.log.Empty(size) }
