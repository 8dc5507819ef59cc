package gate

import (
	"net/netip"
	"path/filepath"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// resolvName is in a container's directory, and is mounted in it.
const resolvName = "resolv.conf"

// ResolvConf returns the path of the file that will name the gate's resolver to a run.
func ResolvConf(r *store.Run) string { return filepath.Join(r.StateDir(), resolvName) }

// Plan completes the network of a hardened plan: it draws the stand-ins, and
// mounts the roots to trust. A member of a pod takes those of the gate that is there.
// home is the name of a home that is kept, if there is one.
func Plan(r *store.Run, plan *spec.Plan, home string, hostAddrs []netip.Addr) *Network {
	ns, _ := spec.Namespace(plan.Spec, specs.NetworkNamespace)
	n := &plan.Network
	n.StandIns = make(map[string]string)
	for _, secret := range n.Secrets {
		n.StandIns[secret.Name] = standIn(*n, home, secret.Name)
	}
	resource := &Network{Shared: n.Shared, Netns: ns.Path, hostAddrs: hostAddrs}
	if fixed, occupied := inForce(r.Root, ns.Path); occupied {
		n.StandIns, resource.joins = fixed.StandIns, true
		if inherits(plan.Policy, fixed) {
			*n = fixed
		}
	}
	n.SpareCA = plan.Door == spec.DoorSandbox && n.Mode.Gated() && !n.NoGate && !n.Inspects() && host.RootsFile() != ""
	resource.trust = planTrust(r.StateDir(), plan)
	resource.planned, resource.Gated = *n, n.Mode.Gated()
	resource.continuesLog = plan.Door == spec.DoorEngine
	return resource
}

// inherits reports whether a container takes the network that another fixed. It must have asked for nothing.
func inherits(p spec.Policy, fixed spec.Network) bool {
	return p.Net == "" && len(p.Allow)+len(p.Deny)+len(p.Secrets)+len(p.CA) == 0 && fixed.Mode != spec.NetFull
}
