package gate

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/fence"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// Origin is what the first container of a shared namespace asked for, beyond the host's configuration.
type Origin struct {
	// Flags is a digest of its flags and variables.
	Flags string `json:"flags"`
	// Annotations are those that bear on the network.
	Annotations map[string]string `json:"annotations,omitempty"`
	// Infra says that it only holds a podman pod open.
	Infra bool `json:"infra,omitempty"`
}

// netnsState is what can change about a shared namespace after its first container has started.
// It is a file of its own, since the lease cannot be replaced while it is locked.
type netnsState struct {
	Version int    `json:"version"`
	Origin  Origin `json:"origin"`
	// Seed is what the stand-ins of later secrets are drawn from. It is empty for a gate that takes none.
	Seed string `json:"seed,omitempty"`
	// Network has the policy's latest rules, and every secret that the gate was given.
	Network spec.Network `json:"network"`
	// Stale are the changes that running containers were last found to lack.
	Stale []spec.Drift `json:"stale,omitempty"`
	Cut   bool         `json:"cut,omitempty"`
}

func statePath(lease string) string { return lease + ".policy" }

func (s netnsState) save(lease string) error { return files.WriteJSON(statePath(lease), s) }

func readState(lease string, info leaseInfo) (netnsState, error) {
	state, err := files.ReadJSON[netnsState](statePath(lease))
	if errors.Is(err, fs.ErrNotExist) {
		return netnsState{Version: 1, Network: info.Network}, nil
	}
	return state, err
}

// OriginOf returns the origin of the namespace at netns, if containers of a state directory are in it.
func OriginOf(root, netns string) (o Origin, occupied bool) {
	state, occupied := inForce(root, netns)
	return state.Origin, occupied
}

// IsCut reports whether the namespace of a lease has lost its network to a change of policy.
func IsCut(lease string) bool {
	state, _ := files.ReadJSON[netnsState](statePath(lease)) // most have no such file
	return state.Cut
}

// Sync brings the namespace at netns, whose lease is given, to a policy, and returns what it could
// not change. stale is what its containers lack of that policy. If any of it all would have
// tightened the policy, the namespace has no network until a later call finds otherwise.
func Sync(lease string, netns *os.File, want spec.Network, stale []spec.Drift) (drift []spec.Drift, err error) {
	err = updateState(lease, func(info leaseInfo, state *netnsState) error {
		state.Stale = stale
		drift, err = state.converge(lease, info, netns, want)
		return err
	})
	return drift, err
}

// Cut takes the network from a namespace for which there is no policy, until [Sync] brings one.
func Cut(lease string, netns *os.File) error {
	return updateState(lease, func(_ leaseInfo, state *netnsState) error { return state.setCut(lease, netns, true) })
}

// updateState changes a namespace's state, while nobody else changes that or the gate's rules.
func updateState(lease string, change func(leaseInfo, *netnsState) error) error {
	lock, err := files.Lock(lease, unix.LOCK_EX)
	if err != nil {
		return err
	}
	defer lock.Close()
	info, err := files.ReadJSON[leaseInfo](lease)
	if err != nil {
		return err
	}
	state, err := readState(lease, info)
	if err != nil {
		return err
	}
	if err := change(info, &state); err != nil {
		return err
	}
	return state.save(lease)
}

func (s *netnsState) converge(lease string, info leaseInfo, netns *os.File, want spec.Network) ([]spec.Drift, error) {
	drift := s.Network.Drift(want)
	if s.Network.Mode.Gated() && want.Mode != spec.NetFull {
		refused := s.replaceRules(lease, info, rulesOf(want))
		if len(refused) == 0 && want.Mode.Gated() {
			s.Network.Mode = want.Mode // the gated ones differ only in their rules
		}
		drift = append(drift, refused...)
	}
	for _, d := range s.Stale {
		if !slices.Contains(drift, d) {
			drift = append(drift, d)
		}
	}
	return drift, s.setCut(lease, netns, spec.Tightens(drift))
}

func rulesOf(n spec.Network) netgate.Rules { return netgate.Rules{Allow: n.Allow, Deny: n.Deny} }

// replaceRules gives the gate the policy's rules, with the operator's changes on top.
func (s *netnsState) replaceRules(lease string, info leaseInfo, want netgate.Rules) []spec.Drift {
	was := rulesOf(s.Network)
	now, target, err := s.tryRules(lease, info, want)
	if err != nil {
		now, target = was, want
	}
	if now.Same(target) {
		s.Network.Allow, s.Network.Deny = want.Allow, want.Deny
		return nil
	}
	tightens := len(now.Without(target).Allow)+len(target.Without(now).Deny) > 0
	return []spec.Drift{{What: "rules that this gate did not take", Tightens: tightens}}
}

func (s *netnsState) tryRules(lease string, info leaseInfo, want netgate.Rules) (now, target netgate.Rules, err error) {
	outcome, err := Change(lease, netgate.Change{})
	if err != nil {
		return now, target, err
	}
	now = outcome.Rules
	changes, err := readChanges(filepath.Dir(info.Log))
	if err != nil {
		return now, target, err
	}
	target, kept := reconcile(now, rulesOf(s.Network), want, changes)
	if len(kept.Allow) < len(changes.Allow) {
		if err := writeChanges(filepath.Dir(info.Log), kept); err != nil {
			return now, target, err
		}
	}
	// The gate of release 0.1.0 only adds, so it is not asked again and again to remove.
	if now.Same(target) || s.Seed == "" && target.Without(now).Len() == 0 {
		return now, target, nil
	}
	outcome, err = Change(lease, netgate.Change{Rules: target, Replace: true})
	return outcome.Rules, target, err
}

// reconcile returns the rules for a gate that has now, when the policy goes from was to want, and
// what remains of the operator's changes. A new deny rule of the policy's beats an earlier allow.
func reconcile(now, was, want netgate.Rules, changes netgate.Change) (target netgate.Rules, kept netgate.Change) {
	kept = changes
	kept.Allow = slices.DeleteFunc(slices.Clone(changes.Allow), func(r rule.Rule) bool {
		return slices.Contains(want.Deny, r) && !slices.Contains(was.Deny, r)
	})
	// Only the policy's own deny rules are ever lifted, even if the operator's changes were lost.
	others := netgate.Change{Rules: netgate.Rules{Deny: now.Without(was).Deny}}
	return want.With(kept).With(others), kept
}

func (s *netnsState) setCut(lease string, netns *os.File, cut bool) error {
	switch {
	case cut:
		s.Cut = true // noted first, so that a cut is never forgotten
		return errors.Join(s.save(lease), fence.Cut(netns))
	case s.Cut:
		s.Cut = false
		return fence.Mend(netns)
	}
	return nil
}
