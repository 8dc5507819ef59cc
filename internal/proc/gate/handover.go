package gate

import (
	"errors"
	"maps"
	"slices"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/intercept"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// handedSecret is a secret that a container brings to a gate that already runs.
type handedSecret struct {
	Secret         rule.Secret
	StandIn, Value string
}

// addTo reports whether the secret is new to the inspector.
func (h handedSecret) addTo(in *intercept.Inspector) bool {
	return in.Add(intercept.Secret{Secret: h.Secret, StandIn: h.StandIn, Value: h.Value})
}

// takeSecrets is the gate's side of handOver.
func takeSecrets(secrets []handedSecret, in *intercept.Inspector, m memory) error {
	for _, h := range secrets {
		if in == nil {
			return errors.New("the gate has no CA, and so can keep no secret")
		}
		if !h.addTo(in) {
			continue
		}
		if err := m.add(event{Secret: &h}); err != nil {
			return err
		}
	}
	return nil
}

// ownSecrets returns those of a network for which the container has a value.
func ownSecrets(n spec.Network) (secrets []handedSecret) {
	for _, s := range n.OwnSecrets {
		if value := n.OwnValues[s.Name]; value != "" {
			secrets = append(secrets, handedSecret{s, n.OwnStandIns[s.Name], value})
		}
	}
	return secrets
}

func handOver(lease string, secrets []handedSecret) error {
	if len(secrets) == 0 {
		return nil
	}
	_, err := call(lease, request{Secrets: secrets})
	return err
}

// addSecrets gives the gate a joining container's own secrets, and those of the host's that are new to it.
func (s *netnsState) addSecrets(lease string, planned spec.Network) error {
	secrets := ownSecrets(planned)
	for _, secret := range planned.Secrets {
		if slices.Contains(s.Network.Secrets, secret) {
			continue
		}
		value, err := host.Secret(secret.Name)
		if err != nil {
			return err
		}
		secrets = append(secrets, handedSecret{secret, planned.StandIns[secret.Name], value})
		s.Network.Secrets = append(s.Network.Secrets, secret)
	}
	for _, secret := range planned.OwnSecrets {
		if !slices.Contains(s.Network.OwnSecrets, secret) {
			s.Network.OwnSecrets = append(s.Network.OwnSecrets, secret)
		}
	}
	standIns := maps.Clone(planned.StandIns)
	maps.Copy(standIns, s.Network.StandIns)
	s.Network.StandIns = standIns
	// Noted first: a secret that the gate holds unnoted could never be found to have been removed.
	if err := s.save(lease); err != nil {
		return err
	}
	return handOver(lease, secrets)
}
