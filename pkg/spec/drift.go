package spec

import (
	"cmp"
	"slices"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
)

// Drift is a change of policy that cannot reach what already runs.
type Drift struct {
	// What names the key, or describes the change.
	What string `json:"what"`
	// Tightens says that what runs has something that the policy no longer gives.
	Tightens bool `json:"tightens,omitempty"`
}

type drifts []Drift

func (d *drifts) add(what string, differs, tightens bool) {
	if differs {
		*d = append(*d, Drift{what, tightens})
	}
}

// Tightens reports whether any of the changes does.
func Tightens(changes []Drift) bool {
	return slices.ContainsFunc(changes, func(d Drift) bool { return d.Tightens })
}

const firstInspection = "a first secret or path rule"

// Drift returns the differences between a running network, n, and want that no change of rules can remove.
func (n Network) Drift(want Network) []Drift {
	var d drifts
	if !n.Mode.Gated() || !want.Mode.Gated() {
		d.add("net "+string(want.Mode), n.Mode != want.Mode, n.Mode == NetFull || want.Mode == NetNone)
		return d
	}
	d.add("upstream-proxy", n.Proxy.Address != want.Proxy.Address, true)
	d.add("synthetic-range", n.Synthetic != want.Synthetic, false)
	d.add("no-gate", n.NoGate != want.NoGate, n.NoGate)
	d.add("ca", lacks(want.CA, n.CA) || lacks(n.CA, want.CA), lacks(want.CA, n.CA))
	d.add(firstInspection, want.Inspects() && !n.HasCA(), false)
	// A gate cannot forget a secret's old host. That tightens only if the secret now has another host: if it is
	// no secret any more, the container may hold the value anyway.
	moved := slices.ContainsFunc(n.OwnSecrets, func(s rule.Secret) bool {
		looser := s
		looser.Tokens = true
		return !slices.Contains(want.OwnSecrets, s) && !slices.Contains(want.OwnSecrets, looser) &&
			slices.ContainsFunc(want.OwnSecrets, func(w rule.Secret) bool { return w.Name == s.Name })
	})
	d.add("the removal of a secret", moved || lacks(want.Secrets, n.Secrets), true)
	// The gate then still refuses other credentials at the old host, however often the containers restart.
	d.add("a secret that the gate keeps until the pod is made anew", !moved && lacks(want.OwnSecrets, n.OwnSecrets), false)
	return d
}

// lacks reports whether some of wanted are not in list.
func lacks[T comparable](list, wanted []T) bool {
	return slices.ContainsFunc(wanted, func(item T) bool { return !slices.Contains(list, item) })
}

// Drift returns what only a new container could have of a policy.
func (plan *Plan) Drift(want Policy, h Host) []Drift {
	var d drifts
	was, defaults := plan.Policy, want.defaults(h)
	driftOfLimit(&d, "memory", was.Limits.Memory, plan.Limits.Memory, want.Limits.Memory, defaults.Memory)
	driftOfLimit(&d, "cpus", was.Limits.CPUs, plan.Limits.CPUs, want.Limits.CPUs, 0)
	driftOfLimit(&d, "pids", was.Limits.Pids, plan.Limits.Pids, want.Limits.Pids, defaults.Pids)
	driftOfLimit(&d, "tmp-size", was.Limits.TmpSize, was.Limits.TmpSize, want.Limits.TmpSize, 0)
	driftOfLimit(&d, "timeout", was.Limits.Timeout, plan.Limits.Timeout, want.Limits.Timeout, 0)

	hasIt := want.ReadOnly && plan.Spec.Root != nil && plan.Spec.Root.Readonly // the engine may have asked for it
	d.add("read-only", was.ReadOnly != want.ReadOnly && !hasIt, want.ReadOnly)
	d.add("no-agents", was.NoAgents != want.NoAgents, want.NoAgents && was.AgentsDir != "")
	d.add("no-bridge", was.NoBridge != want.NoBridge, want.NoBridge && was.PiDir != "")
	d.add("no-pi-config", was.NoPiConfig != want.NoPiConfig, want.NoPiConfig && was.PiDir != "")
	d.add("fakeroot", was.Fakeroot != want.Fakeroot, was.Fakeroot)
	d.add("insecure-keep-root", was.KeepRoot != want.KeepRoot, was.KeepRoot)
	d.add("agents-dir", was.AgentsDir != want.AgentsDir, was.AgentsDir != "")
	d.add("pi-dir", was.PiDir != want.PiDir, was.PiDir != "")
	d.add("agent", was.Agent != want.Agent, false)
	d.add("thinking", was.Thinking != want.Thinking, false)

	has, wanted := plan.Network, want.Network()
	if !has.Mode.Gated() || !wanted.Mode.Gated() {
		return d
	}
	holdsValue := slices.ContainsFunc(want.OwnSecrets, func(s rule.Secret) bool {
		return has.OwnStandIns[s.Name] == "" && Getenv(plan.Spec.Process.Env, s.Name) != ""
	})
	differs := lacks(has.Secrets, want.Secrets) || lacks(has.OwnSecrets, want.OwnSecrets) ||
		lacks(want.OwnSecrets, has.OwnSecrets)
	d.add("secret", differs, holdsValue)
	d.add(firstInspection, !differs && wanted.Inspects() && !has.Inspects(), false)
	return d
}

// driftOfLimit compares what the policy was and is. The engine's own limit may make inForce lower than either.
func driftOfLimit[T ~int64 | ~float64](d *drifts, key string, was, inForce, want, byDefault T) {
	if was == want {
		return
	}
	tightens := least(inForce, cmp.Or(want, byDefault)) != inForce
	d.add(key, tightens || inForce == cmp.Or(was, byDefault), tightens)
}
