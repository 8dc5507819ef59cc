package netgate

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/dns"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/fence"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/gatelog"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
)

// route is the decision on one destination, as far as it has been made.
type route struct {
	target rule.Target
	entry  gatelog.Entry
	exact  bool         // a rule spells out the name
	addrs  []netip.Addr // the checked addresses; none until a name is resolved
	flow   *flow        // the connection that it is for; nil until that is accepted
	policy *rule.Policy // in force before the decision
	// undecided says that the user may be asked, and waited that the user was.
	undecided, waited bool
	// once is the rule that the user granted to this connection alone, or zero.
	once rule.Rule
	// dialled is set if the server was dialled during the handshake, and holds that connection until it is used.
	dialled chan *net.TCPConn
}

// admitLookup judges a query from the sandbox.
func (g *Gate) admitLookup(query string) (netip.Addr, bool) {
	name, err := rule.CanonicalName(query)
	if err != nil {
		e := gatelog.New(gatelog.DNS, query, 0)
		e.Reason = "not a valid host name"
		g.record(e)
		return netip.Addr{}, false
	}
	d := g.policy.Load().Lookup(name)
	if !d.Allowed && name == g.hostname {
		return netip.Addr{}, false // the client wants an IPv6 address, and then takes the one in /etc/hosts
	}
	if d.Undecided() && g.questions.isWatched() && !gatelog.New(gatelog.DNS, name, 0).IsIdleLookup() {
		d = rule.Decision{Allowed: true, Reason: "the user will be asked about a connection"}
	}
	g.record(newEntry(gatelog.DNS, rule.Target{Name: name}, d))
	if !d.Allowed {
		return netip.Addr{}, false
	}
	return g.synthetic.Bind(name), true
}

// relaysLookup judges a query for the real records of a name that was admitted. It refuses a name that the
// user has yet to be asked about, and one under @internet, which must not show the records of a private network.
func (g *Gate) relaysLookup(query string) bool {
	name, err := rule.CanonicalName(query)
	if err != nil {
		return false
	}
	t, d := rule.Target{Name: name}, g.policy.Load().Lookup(name)
	if d.Rule == rule.Internet() {
		d = rule.Decision{Reason: "@internet shows only addresses, and no other records", Missing: t.Rule()}
	}
	if !d.Allowed && !g.byAddress {
		g.record(newEntry(gatelog.DNS, t, d))
		return false
	}
	_, _ = g.uplink.addrs() // which follows the host's resolv.conf
	return true
}

// verifiesLookup holds for a name that only a wildcard allows, as *.cluster.local does example.com.cluster.local.
// A proxy may know names that we do not.
func (g *Gate) verifiesLookup(query string) bool {
	name, err := rule.CanonicalName(query)
	if err != nil || g.byAddress {
		return false
	}
	d := g.policy.Load().Lookup(name)
	return d.Allowed && !d.Exact && !g.proxied(rule.Target{Name: name, Port: 443})
}

// admit decides all that can be decided without sending a packet.
func (g *Gate) admit(t rule.Target) *route {
	policy := g.policy.Load()
	r := g.newRoute(t)
	r.policy = policy
	return r
}

func (g *Gate) newRoute(t rule.Target) *route {
	if t.IsLoopback() {
		return g.admitHostPort(t)
	}
	if isResolver(t) {
		return &route{target: t, entry: newEntry(gatelog.DNS, t, rule.Decision{Allowed: true})}
	}
	d := g.judge(t)
	if t.Name != "" {
		return &route{target: t, entry: newEntry(gatelog.Connect, t, d), exact: d.Exact, undecided: d.Undecided()}
	}
	if !d.Allowed && g.shared {
		t, d = g.byHostsFile(t, d)
	}
	if !d.Allowed && t.Name == "" {
		t, d = g.byAnswers(t, d)
	}
	r := &route{target: t, entry: newEntry(gatelog.Connect, t, d), undecided: d.Undecided()}
	r.addrs, r.entry.Address = []netip.Addr{t.Addr}, t.Addr
	return r
}

func isResolver(t rule.Target) bool { return t.Addr == fence.Resolver && t.Port == dns.Port }

// byHostsFile judges a refused address again, under its names in the
// engine's hosts file. The container reads that file too, so it dials such a
// name without ever asking us for a synthetic address.
func (g *Gate) byHostsFile(t rule.Target, refusal rule.Decision) (rule.Target, rule.Decision) {
	for _, name := range g.resolver.Names(t.Addr) {
		named := rule.Target{Name: name, Addr: t.Addr, Port: t.Port}
		if d := g.judge(named); d.Allowed {
			return named, d
		}
	}
	return t, refusal
}

// admitHostPort judges a connection to the sandbox's own loopback, which
// reaches the gate only where the fence listens for a host port.
func (g *Gate) admitHostPort(t rule.Target) *route {
	r := &route{target: t, entry: gatelog.New(gatelog.HostPort, t.Host(), t.Port)}
	switch {
	case t.Addr.IsLoopback() && !slices.Contains(loopback(), t.Addr):
		r.entry.Reason = "this is the sandbox's own loopback; a host port is on 127.0.0.1 and ::1"
	case slices.Contains(g.hostPorts, t.Port):
		r.entry.Verdict, r.addrs = gatelog.Allow, loopback()
	default:
		r.entry.Reason = "this is the sandbox's own loopback, not the host's"
		r.entry.Fix = "--host-port " + strconv.Itoa(int(t.Port))
	}
	return r
}

// resolve gives an admitted name the addresses that may be dialled. If it
// leaves none, the route's entry says why.
func (g *Gate) resolve(ctx context.Context, r *route) {
	if r.target.Name == "" || len(r.addrs) > 0 {
		return
	}
	// Under a wildcard the search list would reach names that no rule covers.
	addrs, err := g.uplink.lookup(ctx, r.target.Name, r.exact)
	if err != nil {
		r.entry.Error = err.Error()
		return
	}
	var refusals []gatelog.Entry
	for _, addr := range addrs {
		t := rule.Target{Name: r.target.Name, Addr: addr, Port: r.target.Port}
		if d := g.judgeWith(r.once, t); d.Allowed {
			r.addrs = append(r.addrs, addr)
		} else {
			e := newEntry(gatelog.Connect, t, d)
			e.Address = addr
			refusals = append(refusals, e)
		}
	}
	if len(r.addrs) == 0 {
		r.entry = refusals[0]
		return
	}
	r.entry.Address = r.addrs[0]
}

// judge applies the policy to a name, an address, or a name at an address.
func (g *Gate) judge(t rule.Target) rule.Decision { return g.judgeWith(rule.Rule{}, t) }

// policyWith returns the policy in force for a connection that may have been granted a rule of its own.
func (g *Gate) policyWith(once rule.Rule) *rule.Policy {
	if once == (rule.Rule{}) {
		return g.policy.Load()
	}
	return g.policy.Load().With(once)
}

func (g *Gate) judgeWith(once rule.Rule, t rule.Target) rule.Decision {
	policy := g.policyWith(once)
	if !t.Addr.IsValid() {
		return policy.Connect(t, nil)
	}
	host, err := g.uplink.addrs()
	switch {
	case err != nil:
		return rule.Decision{Reason: err.Error()}
	case t.Name != "":
		return policy.Resolved(t, host)
	}
	d := policy.Connect(t, host)
	if g.synthetic.Pool().Contains(t.Addr) {
		if d.Rule == rule.Internet() {
			d = rule.Decision{Reason: "it stands for no name"}
		}
		d.Missing = rule.Rule{} // it once stood for a name; allowing it would not help
	}
	return d
}

func newEntry(kind gatelog.Kind, t rule.Target, d rule.Decision) gatelog.Entry {
	e := gatelog.New(kind, t.Host(), t.Port)
	e.Rule, e.Reason = d.Rule.String(), d.Reason
	if d.Allowed {
		e.Verdict = gatelog.Allow
	} else if missing := d.Missing.String(); strings.ContainsAny(missing, "[ ") {
		e.Fix = "--allow '" + missing + "'" // a shell would take brackets for a pattern, and split at a space
	} else if missing != "" {
		e.Fix = "--allow " + missing
	}
	return e
}
