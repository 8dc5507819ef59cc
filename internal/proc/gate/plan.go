package gate

import (
	"cmp"
	"crypto/rand"
	"net/netip"
	"path/filepath"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/intercept"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// resolvName is in a container's directory, and is mounted in it.
const resolvName = "resolv.conf"

// ResolvConf returns the path of the file that will name the gate's resolver to a run.
func ResolvConf(r *store.Run) string { return filepath.Join(r.StateDir(), resolvName) }

// Membership is a container's standing in its network namespace.
type Membership struct {
	// Origin is what the namespace's policy comes from.
	Origin Origin
	// Founds says that the container only holds a pod open for others.
	Founds bool
	// Updates says that the container's network is the present policy of a namespace that
	// it joins. Otherwise it can join only under the policy that is in force there.
	Updates bool
}

// Plan completes the network of a hardened plan: it draws the stand-ins, and
// mounts the roots to trust. A member of a pod takes those of the gate that is there.
// home is the name of a home that is kept, if there is one.
func Plan(r *store.Run, plan *spec.Plan, home string, hostAddrs []netip.Addr, m Membership) *Network {
	ns, _ := spec.Namespace(plan.Spec, specs.NetworkNamespace)
	n := &plan.Network
	resource := &Network{Shared: n.Shared, Netns: ns.Path, hostAddrs: hostAddrs, membership: m, seed: rand.Text()}
	fixed, occupied := inForce(r.Root, ns.Path)
	switch {
	case !occupied:
		n.PodCA = m.Founds && n.Mode.Gated() && !n.NoGate && host.RootsFile() != ""
	case !m.Updates && inherits(plan.Policy, fixed.Network):
		*n = fixed.Network
	}
	if occupied {
		resource.joins, resource.seed = true, fixed.Seed
	}
	n.StandIns, n.OwnStandIns = map[string]string{}, map[string]string{}
	for _, secret := range n.Secrets {
		n.StandIns[secret.Name] = standIn(*n, home, secret.Name)
		if theirs := fixed.Network.StandIns[secret.Name]; theirs != "" {
			n.StandIns[secret.Name] = theirs
		}
	}
	n.SpareCA = plan.Door == spec.DoorSandbox && n.Mode.Gated() && !n.NoGate && !n.Inspects() && host.RootsFile() != ""
	for name, value := range n.OwnValues {
		// The same for the same value, so that a restarted container can go on with what it has stored.
		n.OwnStandIns[name] = intercept.StandIn(cmp.Or(resource.seed, rand.Text())+"\x00"+value+"\x00"+name, value)
	}
	resource.trust = planTrust(r.StateDir(), plan)
	resource.planned = *n
	if occupied && (!n.Mode.Gated() || !fixed.Network.Mode.Gated()) {
		n.Mode = fixed.Network.Mode // whether there is a gate never changes
	}
	resource.Gated, resource.restarts = n.Mode.Gated(), plan.Door == spec.DoorEngine
	return resource
}

// inherits reports whether a container takes the network that another fixed. It must have asked for nothing.
func inherits(p spec.Policy, fixed spec.Network) bool {
	return p.Net == "" && len(p.Allow)+len(p.Deny)+len(p.Secrets)+len(p.OwnSecrets)+len(p.CA) == 0 &&
		fixed.Mode != spec.NetFull
}
