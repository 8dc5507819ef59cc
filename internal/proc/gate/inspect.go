package gate

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/host/logins"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/intercept"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// inspection is what a gate needs to open TLS.
type inspection struct {
	// Authority is the sandbox's CA, with its key.
	Authority []byte
	// Roots verify servers. A gate that may never need them reads them late, from RootsFile.
	Roots     []byte
	RootsFile string
	// Values holds each secret by its name.
	Values map[string]string
	// InFiles names those that are read again for each request, from SecretDirs.
	InFiles, SecretDirs []string
	Logins              logins.Store
}

// prepareInspection makes the CA if the network needs one, and leaves its certificate beside the lease.
func prepareInspection(n spec.Network, lease, stateDir string) (in inspection, err error) {
	if !n.HasCA() {
		return in, nil
	}
	in.Values, in.SecretDirs, in.Logins = make(map[string]string), host.SecretDirs(), logins.Default()
	if slices.ContainsFunc(n.Logins, func(l rule.Login) bool { return l.New }) {
		in.Logins = logins.Pending(stateDir)
	}
	for _, s := range n.Secrets {
		value := n.SecretValues[s.Name]
		if value == "" && os.Getenv(s.Name) == "" {
			in.InFiles = append(in.InFiles, s.Name)
		}
		if value == "" {
			if value, err = host.Secret(s.Name); err != nil {
				return in, err
			}
		}
		in.Values[s.Name] = value
	}
	// Only a sandbox has a spare CA, and its lease lies in its own directory. With a trust file
	// of the policy's, that may also hold an image's roots, which must not verify a server for the gate.
	if n.SpareCA && !n.HasTrustFile() {
		in.RootsFile = filepath.Join(filepath.Dir(lease), trustName)
	} else if in.Roots, err = host.Roots(n.CA); err != nil {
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

func (in inspection) inspector(n spec.Network, keeperSocket *os.File) (*intercept.Inspector, error) {
	if in.Authority == nil {
		return nil, nil
	}
	authority, err := intercept.ImportAuthority(in.Authority)
	if err != nil {
		return nil, err
	}
	secrets := make([]intercept.Secret, len(n.Secrets))
	for i, s := range n.Secrets {
		secrets[i] = intercept.Secret{Secret: s, StandIn: n.StandIns[s.Name], Value: in.Values[s.Name]}
		secrets[i].Live = slices.Contains(in.InFiles, s.Name)
	}
	inspector := intercept.New(authority, in.Roots, secrets)
	if in.RootsFile != "" {
		roots, err := os.Open(in.RootsFile)
		if err != nil {
			return nil, err
		}
		inspector.ReadRootsFrom(roots)
	}
	monitor, err := unixConn(keeperSocket)
	if err != nil {
		return nil, err
	}
	keeper := &keeperClient{monitor: monitor, known: in.Values}
	inspector.Follow(intercept.Keeper{
		Value: keeper.value, Logins: n.Logins, Access: keeper.access, Grant: keeper.grant,
	})
	return inspector, nil
}

func certificatePath(lease string) string { return lease + ".pem" }
