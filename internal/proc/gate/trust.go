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
	"strings"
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
		t.javaStores = slices.DeleteFunc(host.JavaStores(searchPath(s)), func(path string) bool {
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
	n.ApplyTo(s, filepath.Join(dir, trustName), bundles...)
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

func searchPath(s *specs.Spec) string {
	for _, entry := range s.Process.Env {
		if path, ok := strings.CutPrefix(entry, "PATH="); ok {
			return path
		}
	}
	return ""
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

// fill writes the host's roots, and the CA of the gate that holds a lease.
func (t trust) fill(n spec.Network, lease string) error {
	if len(t.names) == 0 {
		return nil
	}
	roots, err := host.Roots(n.CA)
	if err != nil {
		return err
	}
	var own []byte
	if n.Inspects() || n.SpareCA {
		// A container may join a gate that is older than its policy, and has no CA.
		if own, err = os.ReadFile(certificatePath(lease)); err != nil && (!n.Shared || !errors.Is(err, fs.ErrNotExist)) {
			return err
		}
		roots = append(roots, own...)
	}
	for _, name := range t.names {
		content := roots
		switch name {
		case gateCAName:
			content = own
		case aptName:
			content = []byte(`Acquire::https::CAInfo "` + spec.TrustFile + `";` + "\n")
		case chromiumName:
			if content, err = chromiumPolicy(own, n.CA); err != nil {
				return err
			}
		case javaName:
			if content, err = t.javaStore(roots); err != nil {
				return err
			}
		}
		if err := writeReadable(filepath.Join(t.dir, name), content); err != nil {
			return err
		}
	}
	return nil
}

// chromiumPolicy adds the gate's CA and the policy's files to the roots that Chromium has built in.
func chromiumPolicy(roots []byte, more []string) ([]byte, error) {
	for _, path := range more {
		certificates, err := host.ReadCertificates(path)
		if err != nil {
			return nil, err
		}
		roots = slices.Concat(roots, certificates)
	}
	var policy struct{ CACertificates [][]byte }
	for block, rest := pem.Decode(roots); block != nil; block, rest = pem.Decode(rest) {
		policy.CACertificates = append(policy.CACertificates, block.Bytes)
	}
	return json.Marshal(policy)
}

// javaStore returns roots as a JKS file, with what an administrator has added for Java alone.
func (t trust) javaStore(roots []byte) ([]byte, error) {
	known := map[string]bool{}
	for block, rest := pem.Decode(roots); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			known[string(block.Bytes)] = true
		}
	}
	for _, path := range t.javaStores {
		data, _ := os.ReadFile(path) // Java outside gets nothing from one that cannot be read either
		for _, der := range host.JavaRoots(data, known) {
			known[string(der)] = true
		}
	}
	store, count := keystore.New(), 0
	for der := range known {
		count++
		err := store.SetTrustedCertificateEntry(strconv.Itoa(count), keystore.TrustedCertificateEntry{
			CreationTime: time.Now(), Certificate: keystore.Certificate{Type: "X.509", Content: []byte(der)},
		})
		if err != nil {
			return nil, err
		}
	}
	var out bytes.Buffer
	err := store.Store(&out, []byte("changeit")) // the password of every Java's store
	return out.Bytes(), err
}
