package gate

import (
	"os"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/intercept"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// inspection is what a gate needs to open TLS.
type inspection struct {
	// Authority is the sandbox's CA, with its key.
	Authority []byte
	Roots     []byte
	// Values holds each secret by its name.
	Values map[string]string
}

// prepareInspection makes the CA if the network needs one, and leaves its certificate beside the lease.
func prepareInspection(n spec.Network, lease string) (in inspection, err error) {
	if !n.Inspects() {
		return in, nil
	}
	in.Values = make(map[string]string)
	for _, s := range n.Secrets {
		value := n.SecretValues[s.Name]
		if value == "" {
			if value, err = host.Secret(s.Name); err != nil {
				return in, err
			}
		}
		in.Values[s.Name] = value
	}
	if in.Roots, err = host.Roots(n.CA); err != nil {
		return in, err
	}
	authority, err := intercept.NewAuthority()
	if err != nil {
		return in, err
	}
	if in.Authority, err = authority.Export(); err != nil {
		return in, err
	}
	return in, os.WriteFile(certificatePath(lease), authority.PEM(), 0o600)
}

func (in inspection) inspector(n spec.Network) (*intercept.Inspector, error) {
	if !n.Inspects() {
		return nil, nil
	}
	authority, err := intercept.ImportAuthority(in.Authority)
	if err != nil {
		return nil, err
	}
	secrets := make([]intercept.Secret, len(n.Secrets))
	for i, s := range n.Secrets {
		secrets[i] = intercept.Secret{Secret: s, StandIn: n.StandIns[s.Name], Value: in.Values[s.Name]}
	}
	return intercept.New(authority, in.Roots, secrets), nil
}

func certificatePath(lease string) string { return lease + ".pem" }
