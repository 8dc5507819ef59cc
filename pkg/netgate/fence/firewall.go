package fence

import (
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/google/nftables"
	"golang.org/x/sys/unix"
)

const (
	// divertMark on a packet routes it to the gate.
	divertMark = GateMark + 1
	// inboundMark on a connection says that it was opened from outside.
	inboundMark = GateMark + 2
	// acceptedMark on a packet says that the gate has let its connection go on.
	acceptedMark = GateMark + 3
)

// dockerResolver is served by dockerd from inside the namespace, on ports of
// its choice, and forwards any name.
var dockerResolver = netip.MustParseAddr("127.0.0.11")

// A chain drops whatever none of its rules accepts. A datagram that is dropped
// on output fails at once with EPERM; TCP needs a reset for that.
type chain struct {
	name  string
	kind  nftables.ChainType
	hook  *nftables.ChainHook
	rules []rule
}

// egressChains hand all TCP to the listeners without rewriting it, so there is
// no connection tracking to pay for or to fill.
func egressChains(o Options) []chain {
	// On the web's ports the client speaks first, and is judged on that before a server is dialled.
	hold := rule{unanswered(), not(toPort(80)), not(toPort(443)), toTap(), drop()}
	rules := append(o.ifTaps(hold),
		rule{protocol(unix.IPPROTO_TCP), tproxy(ipv4), accept()},
		rule{protocol(unix.IPPROTO_TCP), tproxy(ipv6), accept()},
		rule{lookup(), accept()},
	)
	return []chain{{"prerouting", nftables.ChainTypeFilter, nftables.ChainHookPrerouting, rules}}
}

func standaloneChains(o Options) []chain {
	var holds []rule
	for _, port := range o.HostPorts {
		for _, f := range []family{ipv4, ipv6} {
			holds = append(holds, rule{toPort(port), destination(f.loopback), unanswered(), toTap(), drop()})
		}
	}
	rules := slices.Concat(
		[]rule{{leavesBy(fencedLink), protocol(unix.IPPROTO_TCP), accept()}},
		o.ifTaps(holds...),
		[]rule{
			{leavesBy("lo"), accept()},
			{leavesBy(fencedLink), destination(Resolver), lookup(), accept()},
		},
		o.ifTaps(showUDP()),
	)
	return []chain{{"output", nftables.ChainTypeFilter, nftables.ChainHookOutput, rules}}
}

// ifTaps returns the rules if o asks for taps.
func (o Options) ifTaps(rules ...rule) []rule {
	if !o.Taps {
		return nil
	}
	return rules
}

// showUDP must come last, where only what will be dropped is left.
func showUDP() rule { return rule{protocol(unix.IPPROTO_UDP), toTap()} }

func sharedChains(o Options) []chain {
	// The direction alone is no proof: with IPV6_FREEBIND a program can send
	// itself a packet "from" any address, and then answer it.
	answer := rule{isReply(), connectionMark(inboundMark), accept()}
	return []chain{
		{"prerouting", nftables.ChainTypeFilter, nftables.ChainHookPrerouting, []rule{
			{arrivesBy(fencedLink), accept()},
			{arrivesBy("lo"), accept()},
			{isOriginal(), setConnectionMark(inboundMark)},
			{accept()},
		}},
		{"output", nftables.ChainTypeRoute, nftables.ChainHookOutput, append([]rule{
			{mark(GateMark), accept()},
			{destination(dockerResolver), protocol(unix.IPPROTO_TCP), reset()},
			{destination(dockerResolver), drop()},
			{leavesBy("lo"), accept()},
			answer,
			{protocol(unix.IPPROTO_TCP), setMark(divertMark), accept()},
			{lookup(), setMark(divertMark), accept()},
			{neighbourDiscovery(), accept()},
		}, o.ifTaps(showUDP())...)},
		// Routing is not enough: SO_BINDTODEVICE overrides it and needs no
		// capability, and the route to the gate goes when the gate does.
		{"postrouting", nftables.ChainTypeFilter, nftables.ChainHookPostrouting, []rule{
			{leavesBy(fencedLink), accept()},
			{mark(GateMark), accept()},
			{leavesBy("lo"), accept()},
			answer,
			{neighbourDiscovery(), accept()},
		}},
	}
}

func sealedChains() []chain {
	return []chain{
		{"input", nftables.ChainTypeFilter, nftables.ChainHookInput, []rule{
			{arrivesBy("lo"), accept()},
		}},
		{"output", nftables.ChainTypeFilter, nftables.ChainHookOutput, []rule{
			{destination(dockerResolver), protocol(unix.IPPROTO_TCP), reset()},
			{destination(dockerResolver), drop()},
			{leavesBy("lo"), accept()},
			{protocol(unix.IPPROTO_TCP), reset()},
			// Docker announces a container's address from inside its namespace.
			{neighbourDiscovery(), accept()},
		}},
	}
}

func setFirewall(chains []chain) error { return setTable("aisb", chains) }

// setTable replaces a table in the current namespace, in one transaction.
// With no chains it removes the table.
func setTable(name string, chains []chain) error {
	conn, err := nftables.New(nftables.AsLasting())
	if err != nil {
		return explain("open nftables", err, "CONFIG_NF_TABLES")
	}
	// Closing at once would wait for an RCU grace period, several times as long as
	// Raise takes, and hold up a caller that changes the credentials of all threads.
	defer time.AfterFunc(100*time.Millisecond, func() { _ = conn.CloseLasting() })

	table := &nftables.Table{Name: name, Family: nftables.TableFamilyINet}
	conn.DelTable(conn.AddTable(table)) // deleting a missing table is an error
	if len(chains) > 0 {
		conn.AddTable(table)
	}
	for _, c := range chains {
		added := conn.AddChain(&nftables.Chain{
			Table: table, Name: c.name, Type: c.kind, Hooknum: c.hook,
			// After connection tracking, and before an engine's NAT.
			Priority: nftables.ChainPriorityMangle,
			Policy:   new(nftables.ChainPolicyDrop),
		})
		for _, r := range c.rules {
			conn.AddRule(&nftables.Rule{Table: table, Chain: added, Exprs: r.expressions()})
		}
	}
	if err := conn.Flush(); err != nil {
		// A failed transaction reports a line for every message that followed.
		if errno, ok := errors.AsType[unix.Errno](err); ok {
			err = errno
		}
		return explain("load the firewall", err,
			"CONFIG_NF_TABLES_INET, CONFIG_NFT_TPROXY, CONFIG_NFT_LOG and CONFIG_NETFILTER_NETLINK_LOG "+
				"(under an engine also CONFIG_NFT_CT, CONFIG_NF_CONNTRACK_MARK and CONFIG_NFT_REJECT_INET)")
	}
	return nil
}
