package launch

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/gate"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/agent"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// membership works out the standing of an engine's container in its network namespace. One that
// joins others and asks for nothing is given the present policy of the first, in r.Policy.
func (r *Request) membership() (m gate.Membership, err error) {
	if r.Door != spec.DoorEngine || r.Spec.Linux == nil || r.Spec.Process == nil {
		return m, nil
	}
	asked := spec.NetworkAnnotations(r.Spec.Annotations)
	m.Origin = gate.Origin{Flags: digest(r.all), Annotations: asked, Infra: host.IsPodmanInfra(r.Bundle)}
	m.Founds = m.Origin.Infra || spec.IsPause(r.Name, r.Spec, r.Host)
	ns, _ := spec.Namespace(r.Spec, specs.NetworkNamespace)
	first, occupied := gate.OriginOf(r.Root, ns.Path)
	switch {
	case !occupied:
		return m, nil
	case r.Policy.Pod.IsKnown(): // each container has the pod's annotations as they are now
	case first.Flags != m.Origin.Flags:
		return m, nil
	case maps.Equal(asked, first.Annotations):
		m.Origin = first
	case first.Infra && len(first.Annotations) == 0: // podman kube play annotates the members alone
	default:
		return r.follow(first, len(asked) == 0)
	}
	m.Updates = true
	return m, nil
}

// follow is membership for a container whose annotations are not those of the first.
func (r *Request) follow(first gate.Origin, asksNothing bool) (gate.Membership, error) {
	present, err := r.policyWith(first.Annotations)
	if err != nil {
		return gate.Membership{}, fmt.Errorf("the first container of this network namespace: %w", err)
	}
	if asksNothing && present.Net != spec.NetFull {
		r.Policy.TakeNetwork(present)
	}
	return gate.Membership{Origin: first, Updates: r.Policy.Network().String() == present.Network().String()}, nil
}

// policyWith returns the policy, with the agent's defaults, that the request would have under other annotations.
func (r Request) policyWith(annotations map[string]string) (spec.Policy, error) {
	s := spec.WithAnnotations(r.Spec, annotations)
	r.all.Annotations = s.Annotations
	p, _, err := spec.Resolve(r.Door, r.all, r.Host)
	if err != nil {
		return p, err
	}
	_, err = agent.Apply(agent.Request{Door: r.Door, ID: r.Name, Bundle: r.Bundle, Host: r.Host, Spec: s, Policy: &p})
	return p, err
}

// digest stands for the sources that one call brings. A flag may hold a password.
func digest(src spec.Sources) string {
	given := slices.DeleteFunc(slices.Clone(src.Environ), func(e string) bool { return !strings.HasPrefix(e, "AISB_") })
	slices.Sort(given)
	for _, f := range src.Flags {
		given = append(given, "--"+f.Name+"="+f.Value)
	}
	var path string
	if src.Policy != nil {
		path = src.Policy.Path
	}
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %q", path, given)))
}
