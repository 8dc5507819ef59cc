package gate

import (
	"bytes"
	"encoding/json"
	"encoding/pem"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/pavlo-v-chernykh/keystore-go/v4"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// These hold the roots in a container's directory, in the form that each reader takes.
const trustName, javaName, aptName, chromiumName = "ca.pem", "ca.jks", "apt.conf", "chromium.json"

// gateCAName holds the gate's CA alone.
const gateCAName = "gate-ca.pem"

// trust is the files of roots that a container mounts.
type trust struct {
	dir   string
	names []string
	// javaStores are the host's, which javaName takes the place of.
	javaStores []string
	// ownFiles are the paths inside at which a foreign root may have roots that trustName takes the place of.
	ownFiles []string
}

// planTrust gives the container its stand-ins, and the roots if its network has any of its own.
func planTrust(dir string, plan *spec.Plan) trust {
	t, n, s := trust{dir: dir}, &plan.Network, plan.Spec
	if !n.HasTrustFile() && !n.SpareCA {
		n.ApplyTo(s, "")
		return t
	}
	// In the host's system, the usual files can be covered. That reaches the programs that heed
	// no variable, and spares Java the line that it prints for one. An image's are left alone.
	n.ForeignRoot = plan.Door != spec.DoorSandbox || plan.Policy.Image != ""
	var bundles []string
	if n.ForeignRoot {
		t.mount(s, javaName, spec.JavaTrustFile)
		t.mount(s, aptName, spec.AptTrustFile)
	} else {
		if bundle := host.RootsFile(); bundle != "" {
			bundles = []string{files.Real(bundle)}
		}
		stores := host.JavaStores(spec.Getenv(s.Process.Env, "PATH"))
		t.javaStores = slices.DeleteFunc(stores, func(path string) bool {
			return !shows(s, path)
		})
		t.mount(s, javaName, t.javaStores...)
	}
	if !n.HasTrustFile() {
		t.mount(s, gateCAName, spec.GateCAFile)
	} else if plan.Door == spec.DoorSandbox { // a bundle's root is not ours to make mount points in
		t.mount(s, chromiumName, slices.DeleteFunc(spec.ChromiumPolicies(), func(path string) bool {
			return slices.ContainsFunc(s.Mounts, func(m specs.Mount) bool {
				return spec.IsBind(m) && files.Within(path, m.Destination)
			})
		})...)
	}
	t.names = append(t.names, trustName)
	before := slices.Clone(s.Process.Env)
	n.ApplyTo(s, filepath.Join(dir, trustName), bundles...)
	if n.ForeignRoot && n.HasTrustFile() {
		t.ownFiles = rootsFiles(before, s.Process.Env)
	}
	return t
}

func (t *trust) mount(s *specs.Spec, name string, destinations ...string) {
	for _, destination := range destinations {
		spec.BindFile(s, filepath.Join(t.dir, name), destination)
	}
	if len(destinations) > 0 {
		t.names = append(t.names, name)
	}
}

// shows reports whether the container has a file of the host's at the same path, and cannot write it.
func shows(s *specs.Spec, path string) bool {
	for _, m := range slices.Backward(s.Mounts) {
		if files.Within(path, m.Destination) {
			return spec.IsBind(m) && m.Source == m.Destination && !spec.IsWritable(m)
		}
	}
	return false
}

// create makes the files empty, to be mounted. The CA comes later.
func (t trust) create() error {
	for _, name := range t.names {
		if err := writeReadable(filepath.Join(t.dir, name), nil); err != nil {
			return err
		}
	}
	return nil
}

// fill writes the host's roots, those of the container of a process, and the CA of the gate that holds a lease.
func (t trust) fill(n spec.Network, lease string, pid int) error {
	if len(t.names) == 0 {
		return nil
	}
	roots, err := host.Roots(n.CA)
	if err != nil {
		return err
	}
	roots = appendOwnRoots(roots, pid, t.ownFiles)
	var own []byte
	if n.Inspects() || n.SpareCA {
		// A container may join a gate that is older than its policy, and has no CA.
		own, err = os.ReadFile(certificatePath(lease))
		if err != nil && (!n.Shared || !errors.Is(err, fs.ErrNotExist)) {
			return err
		}
		roots = append(roots, own...)
	}
	added, err := addedRoots(own, n.CA)
	if err != nil {
		return err
	}
	for _, name := range t.names {
		content := roots
		switch name {
		case gateCAName:
			content = own
		case aptName:
			content = []byte(`Acquire::https::CAInfo "` + spec.TrustFile + `";` + "\n")
		case chromiumName: // it has roots built in
			if content, err = json.Marshal(struct{ CACertificates [][]byte }{added}); err != nil {
				return err
			}
		case javaName:
			if content, err = t.javaStore(added, roots); err != nil {
				return err
			}
		}
		if err := writeReadable(filepath.Join(t.dir, name), content); err != nil {
			return err
		}
	}
	return nil
}

// addedRoots returns the gate's CA and the roots in the policy's files, as DER.
func addedRoots(own []byte, more []string) ([][]byte, error) {
	added := decodeRoots(own)
	for _, path := range more {
		certificates, err := host.ReadCertificates(path)
		if err != nil {
			return nil, err
		}
		added = append(added, decodeRoots(certificates)...)
	}
	return added, nil
}

func decodeRoots(text []byte) (roots [][]byte) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			roots = append(roots, block.Bytes)
		}
	}
	return roots
}

// javaStore returns a JKS file with the roots of the host's Java and the added ones.
// Where Java has none that we can read, as in an image, it gets all.
func (t trust) javaStore(added [][]byte, all []byte) ([]byte, error) {
	var roots [][]byte
	for _, path := range t.javaStores {
		data, _ := os.ReadFile(path) // then it has none
		found := host.JavaRoots(data)
		if len(found) == 0 {
			found = decodeRoots(all)
		}
		roots = append(roots, found...)
	}
	if len(roots) == 0 {
		roots = decodeRoots(all)
	}
	store := keystore.New()
	for i, der := range append(roots, added...) {
		err := store.SetTrustedCertificateEntry(strconv.Itoa(i), keystore.TrustedCertificateEntry{
			CreationTime: time.Now(), Certificate: keystore.Certificate{Type: "X.509", Content: der},
		})
		if err != nil {
			return nil, err
		}
	}
	out := bytes.NewBuffer(make([]byte, 0, len(all)))
	err := store.Store(out, []byte("changeit")) // the password of every Java's store
	return out.Bytes(), err
}
