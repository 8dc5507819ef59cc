package gate

import (
	"encoding/json"
	"os"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/intercept"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// inspection is what a gate needs to open TLS.
type inspection struct {
	Roots []byte
	// Values holds each secret by its name.
	Values map[string]string
}

func prepareInspection(n spec.Network) (in inspection, err error) {
	if !n.Inspects() {
		return in, nil
	}
	in.Values = make(map[string]string)
	for _, s := range n.Secrets {
		if in.Values[s.Name] = n.SecretValues[s.Name]; in.Values[s.Name] == "" {
			if in.Values[s.Name], err = host.Secret(s.Name); err != nil {
				return in, err
			}
		}
	}
	in.Roots, err = host.Roots(n.CA)
	return in, err
}

// inspector makes the sandbox's CA if the network needs one, and leaves its
// certificate beside the lease.
func (in inspection) inspector(n spec.Network, lease string) (*intercept.Inspector, error) {
	if !n.Inspects() {
		return nil, nil
	}
	authority, err := intercept.NewAuthority()
	if err != nil {
		return nil, err
	}
	secrets := make([]intercept.Secret, len(n.Secrets))
	for i, s := range n.Secrets {
		secrets[i] = intercept.Secret{Secret: s, StandIn: n.StandIns[s.Name], Value: in.Values[s.Name]}
	}
	return intercept.New(authority, in.Roots, secrets), os.WriteFile(certificatePath(lease), authority.PEM(), 0o600)
}

// InForce returns the network that the first container of a namespace fixed,
// if a container still holds its lease.
func InForce(lease string) (spec.Network, bool) {
	f, err := os.Open(lease)
	if err != nil {
		return spec.Network{}, false
	}
	defer f.Close()
	var t terms
	occupied, err := heldByOthers(f, byteMembers, unix.F_RDLCK)
	ok := err == nil && occupied && json.NewDecoder(f).Decode(&t) == nil
	return t.Network, ok
}

// certificatePath is where the gate that holds a lease leaves its CA's certificate.
func certificatePath(lease string) string { return lease + ".pem" }

// Certificate returns the CA of the gate that holds a lease, as PEM.
func Certificate(lease string) ([]byte, error) { return os.ReadFile(certificatePath(lease)) }
