package spec

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
)

// Network is the fence that a container's network namespace gets.
type Network struct {
	Mode      NetMode     `json:"mode"`
	Allow     []rule.Rule `json:"allow,omitempty"`
	Deny      []rule.Rule `json:"deny,omitempty"`
	HostPorts []uint16    `json:"hostPorts,omitempty"`
	Publish   []Published `json:"publish,omitempty"`
	Proxy     Proxy       `json:"proxy,omitzero"`
	// Synthetic is where the gate's addresses come from, or zero for the default.
	Synthetic netip.Prefix `json:"syntheticRange,omitzero"`
	// NoGate says that lookups are open, and connections are judged by address.
	NoGate  bool          `json:"noGate,omitempty"`
	Secrets []rule.Secret `json:"secrets,omitempty"`
	// StandIns, which the runtime draws, and SecretValues go by a secret's name.
	StandIns     map[string]string `json:"standIns,omitempty"`
	SecretValues map[string]string `json:"-"`
	Logins       []rule.Login      `json:"logins,omitempty"`
	// OwnSecrets name variables of the containers' own. OwnStandIns and OwnValues are this container's, by name.
	OwnSecrets  []rule.Secret     `json:"ownSecrets,omitempty"`
	OwnStandIns map[string]string `json:"ownStandIns,omitempty"`
	OwnValues   map[string]string `json:"-"`
	// PodCA says that the gate has a CA in any case, since a later member of its pod may need one.
	PodCA bool `json:"podCA,omitempty"`
	// CA lists the files of extra roots.
	CA []string `json:"ca,omitempty"`
	// SpareCA says that the gate has a CA though it inspects nothing yet, so that a
	// method or path rule can be added. Programs read their roots as they start.
	SpareCA bool `json:"spareCA,omitempty"`
	// ForeignRoot says that the root file system is not the host's, and that the container
	// has [JavaTrustFile] and [AptTrustFile].
	ForeignRoot bool `json:"foreignRoot,omitempty"`
	// Shared says that the namespace is an engine's. The gate then dials from
	// that namespace, so it reaches no more than the container could have.
	Shared bool `json:"shared,omitempty"`
	// LoopbackDNS says that the container has no resolv.conf, and so asks 127.0.0.1.
	LoopbackDNS bool `json:"loopbackDNS,omitempty"`
	// Hostname is a sandbox's own name, which is in its /etc/hosts.
	Hostname string `json:"hostname,omitempty"`
	// ResolvConf and Hosts are the files of the network that the gate dials from.
	ResolvConf string `json:"resolvConf,omitempty"`
	Hosts      string `json:"hosts,omitempty"`
}

// String describes the policy, equally for any two that admit the same rules.
func (n Network) String() string {
	text := "net " + string(n.Mode)
	for i, rules := range [][]rule.Rule{n.Allow, n.Deny} {
		names := make([]string, len(rules))
		for j, r := range rules {
			names[j] = r.String()
		}
		slices.Sort(names)
		if len(names) > 0 {
			text += fmt.Sprintf(", %s %s", []string{"allow", "deny"}[i], strings.Join(names, " "))
		}
	}
	if n.Proxy.Address != "" {
		text += ", upstream-proxy " + n.Proxy.Address
	}
	if n.Synthetic.IsValid() {
		text += ", synthetic-range " + n.Synthetic.String()
	}
	if n.NoGate {
		text += ", no-gate"
	}
	for _, secret := range slices.Concat(n.Secrets, n.OwnSecrets) {
		text += ", secret " + secret.String()
	}
	for _, file := range n.CA {
		text += ", ca " + file
	}
	return text
}

// Network returns the policy's fence for a container with the host as its uplink.
func (p Policy) Network() Network {
	if !p.Mode().Gated() {
		p.Proxy = Proxy{} // it is for pulling the image
	}
	return Network{
		Mode: p.Mode(), Allow: p.Allow, Deny: p.Deny, HostPorts: p.HostPorts,
		Publish: p.Publish, Proxy: p.Proxy, NoGate: p.NoGate, Synthetic: p.Synthetic,
		Secrets: p.Secrets, SecretValues: p.SecretValues, OwnSecrets: p.OwnSecrets, Logins: p.Logins, CA: p.CA,
		ResolvConf: resolvConf, Hosts: hosts,
	}
}

// TakeNetwork gives p all that other says of the network of an engine's container.
func (p *Policy) TakeNetwork(other Policy) {
	p.Net, p.Allow, p.Deny, p.Presets = other.Net, other.Allow, other.Deny, other.Presets
	p.Proxy, p.NoGate, p.Synthetic, p.CA = other.Proxy, other.NoGate, other.Synthetic, other.CA
	p.Secrets, p.SecretValues, p.OwnSecrets = other.Secrets, other.SecretValues, other.OwnSecrets
}

const resolvConf, hosts = "/etc/resolv.conf", "/etc/hosts"

// SharesNetwork reports whether the network namespace of s is an engine's.
func (p Policy) SharesNetwork(door Door, s *specs.Spec) bool {
	ns, own := Namespace(s, specs.NetworkNamespace)
	return own && (ns.Path != "" || door == DoorEngine && !p.HostUplink)
}

// joinsNetwork reports whether s enters the network namespace of another container, as the member of a pod does.
func joinsNetwork(s *specs.Spec) bool {
	ns, _ := Namespace(s, specs.NetworkNamespace)
	return strings.HasPrefix(ns.Path, "/proc/")
}

func (plan *Plan) planNetwork(h Host) error {
	s, n := plan.Spec, plan.Policy.Network()
	if plan.Policy.SharesNetwork(plan.Door, s) {
		n.Shared, n.ResolvConf, n.Hosts = true, boundAt(s, resolvConf), boundAt(s, hosts)
	}
	if plan.Door == DoorSandbox {
		n.Hostname = s.Hostname
	}
	plan.Network = n

	switch {
	case n.Shared && len(n.HostPorts) > 0:
		return errors.New("host-port is refused in an engine's network, which does not include the host's loopback\n" +
			"hint: serve on an address that the container's network reaches, and allow that")
	case n.Mode.Gated():
		// A root that is not the container's to write has no room for a new mount point.
		plan.Network.LoopbackDNS = h.NoResolvConf && !slices.ContainsFunc(s.Mounts, func(m specs.Mount) bool {
			return isAt(m, resolvConf) || isAt(m, "/etc")
		})
		if !plan.Network.LoopbackDNS {
			BindFile(s, h.ResolvConf, resolvConf)
		}
		if n.Shared && n.Hosts != "" {
			// The gate reads it too: a writer could give an allowed name any address.
			BindFile(s, n.Hosts, hosts)
		}
	case n.Mode == NetFull && !n.Shared:
		joinHostNetwork(s)
	}
	if i := slices.IndexFunc(n.Allow, isLoopback); i >= 0 && len(n.HostPorts) == 0 {
		plan.warn("allow %s only lets an allowed name resolve there; for the host's own localhost:PORT, "+
			"use --host-port PORT", n.Allow[i])
	}
	return nil
}

// checkNoGate announces no-gate, or refuses it where it would do nothing.
func (plan *Plan) checkNoGate(Host) error {
	n := plan.Network
	switch {
	case !n.NoGate:
		return nil
	case !n.Mode.Gated():
		return fmt.Errorf("net is %s, so no-gate would do nothing\nhint: drop no-gate, or use --net allow", n.Mode)
	case n.Inspects():
		return errors.New("no-gate reads no request, so it cannot enforce a method or path rule\n" +
			"hint: drop no-gate, or allow whole hosts in place of such rules and presets")
	}
	plan.warn("no-gate: every lookup leaves, and all that shares an address with an allowed name can be reached")
	return nil
}

// parseSyntheticRange takes addresses that the sandbox would route to the gate.
func parseSyntheticRange(s string) (netip.Prefix, error) {
	const hint = "hint: give a range that the sandbox has no other use for, such as 100.80.0.0/16"
	p, err := netip.ParsePrefix(s)
	if err != nil || !p.Addr().Is4() || p != p.Masked() || p.Bits() < 8 || p.Bits() > 24 {
		return netip.Prefix{}, fmt.Errorf("%q is not an IPv4 range from /8 to /24\n%s", s, hint)
	}
	for _, taken := range []struct{ prefix, use string }{
		{"0.0.0.0/8", "unspecified addresses"},
		{"127.0.0.0/8", "the loopback"},
		{"169.254.0.0/16", "link-local addresses"},
		{"198.18.0.0/24", "the sandbox's own address and name server"},
		{"224.0.0.0/3", "multicast and reserved addresses"},
	} {
		if p.Overlaps(netip.MustParsePrefix(taken.prefix)) {
			return netip.Prefix{}, fmt.Errorf("%s overlaps %s, %s\n%s", p, taken.prefix, taken.use, hint)
		}
	}
	return p, nil
}

func isLoopback(r rule.Rule) bool {
	prefix, ok := r.Prefix()
	return ok && prefix.Addr().IsLoopback()
}

// BindFile shows a file of the host's read-only, in place of any other mount at destination.
func BindFile(s *specs.Spec, source, destination string) {
	s.Mounts = slices.DeleteFunc(s.Mounts, func(m specs.Mount) bool { return isAt(m, destination) })
	s.Mounts = append(s.Mounts, Bind{Source: source, Destination: destination}.mount())
}

func joinHostNetwork(s *specs.Spec) {
	s.Linux.Namespaces = slices.DeleteFunc(s.Linux.Namespaces, func(ns specs.LinuxNamespace) bool {
		return ns.Type == specs.NetworkNamespace
	})
	if boundAt(s, resolvConf) == "" {
		BindFile(s, resolvConf, resolvConf)
	}
	if _, mapped := Namespace(s, specs.UserNamespace); !mapped {
		return
	}
	// Only the owner of a network namespace may mount a sysfs for it.
	for i, m := range s.Mounts {
		if m.Type == "sysfs" {
			s.Mounts[i] = Bind{Source: "/sys", Destination: m.Destination}.mount()
		}
	}
}
