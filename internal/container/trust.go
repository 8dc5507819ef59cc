package container

import (
	"crypto/rand"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/gate"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

const trustName = "ca.pem"

// equip gives a planned container its stand-ins, and a place for the roots that
// it is to trust. A member of a pod takes those of the gate that is there.
func (s Store) equip(id string, plan *spec.Plan) {
	n := &plan.Network
	n.StandIns = make(map[string]string)
	for _, secret := range n.Secrets {
		n.StandIns[secret.Name] = "aisb-stand-in-" + rand.Text()
	}
	equipped := *n
	if ns, _ := spec.Namespace(plan.Spec, specs.NetworkNamespace); ns.Path != "" {
		lease, _ := gate.LeasePath(s.dir(leasesName), ns.Path) // launching reports a bad path
		if inForce, ok := gate.InForce(lease); ok {
			equipped, n.StandIns = inForce, inForce.StandIns
		}
	}
	var bundles []string
	// For the programs that heed no variable. An image's own bundle is left alone.
	if plan.Door == spec.DoorSandbox && plan.Policy.Image == "" && equipped.HasTrustFile() && host.RootsFile() != "" {
		bundles = []string{host.RootsFile()}
	}
	equipped.Equip(plan.Spec, filepath.Join(s.dir(id), trustName), bundles...)
}

// mountsTrust reports whether equip gave the container a file of roots.
func (c *Container) mountsTrust() bool {
	return slices.ContainsFunc(c.Plan().Spec.Mounts, func(m specs.Mount) bool { return m.Source == c.path(trustName) })
}

// trust fills the container's file of roots, once the gate has made its CA.
func (c *Container) trust(inForce spec.Network) error {
	if inForce.HasTrustFile() != c.mountsTrust() || !maps.Equal(inForce.StandIns, c.Plan().Network.StandIns) {
		return errors.New("another container set up this network namespace meanwhile\nhint: start this one again")
	}
	if !inForce.HasTrustFile() {
		return nil
	}
	roots, err := host.Roots(inForce.CA)
	if err != nil {
		return err
	}
	if inForce.Inspects() {
		own, err := gate.Certificate(c.state.Lease)
		if err != nil {
			return err
		}
		roots = append(roots, own...)
	}
	return os.WriteFile(c.path(trustName), roots, 0o644) // in place, since it is mounted
}
