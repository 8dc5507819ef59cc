package integration

import (
	"os"
	"path/filepath"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// withoutRoots takes the host's roots away until the test ends.
func withoutRoots(t *testing.T) {
	dir := filepath.Dir(lab.CABundle)
	lab.Check(t, os.Rename(dir, dir+".away"))
	lab.Check(t, os.Mkdir(dir, 0o755))
	t.Cleanup(func() {
		lab.Check(t, os.RemoveAll(dir))
		lab.Check(t, os.Rename(dir+".away", dir))
	})
}

func TestRootsAreFoundWhereTheyAreKept(t *testing.T) {
	const fetch = "curl -fsS https://a.test"
	u := lab.AsUser(t)
	withoutRoots(t)
	inspected, opaque := allow("GET a.test"), allow("a.test")
	oneError(t, u.Sandbox(fetch, inspected...).Exits(ownError).Says("no trusted roots", "SSL_CERT_FILE"))
	u.Sandbox(fetch, opaque...).Fails()

	t.Run("Fedora", func(t *testing.T) {
		t.Cleanup(func() { lab.Check(t, os.RemoveAll("/etc/pki/ca-trust")) })
		lab.Check(t, os.MkdirAll("/etc/pki/ca-trust/extracted/pem", 0o755))
		lab.Check(t, os.WriteFile("/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", []byte(lab.CA()), 0o644))
		u.For(t).Sandbox(fetch, inspected...).OK().Prints(lab.Hello("a.test"))
	})
	t.Run("behind links", func(t *testing.T) {
		u := u.For(t)
		u.Write("~/store/key", "hush")
		lab.Check(t, os.Symlink(u.Write("~/store/roots", lab.CA()), u.Path("~/static")))
		lab.Check(t, os.Symlink(u.Path("~/static"), lab.CABundle))
		defer os.Remove(lab.CABundle)
		for _, flags := range [][]string{inspected, opaque} {
			u.Sandbox(fetch+"; ls "+u.Path("~/store"), flags...).OK().Prints(lab.Hello("a.test") + "roots\n")
		}
	})
	t.Run("SSL_CERT_FILE", func(t *testing.T) {
		const key = "-----BEGIN MADE-UP KEY-----\naHVzaA==\n-----END MADE-UP KEY-----\n"
		u := u.For(t)
		named := u.With("SSL_CERT_FILE=" + u.Write("~/company.pem", key+lab.CA()))
		for _, flags := range [][]string{inspected, opaque} {
			named.Sandbox(fetch+"; cat $SSL_CERT_FILE", flags...).OK().Shows(lab.Hello("a.test"), "CERTIFICATE").
				Omits("KEY")
		}
		// A bundle keeps its own roots, unless the gate has a CA for it.
		named.Run("run", u.Bundle("echo ${SSL_CERT_FILE-unset}")).OK().Prints("unset\n")

		planted := u.With("SSL_CERT_FILE=" + u.Write("planted.pem", lab.CA()))
		planted.Sandbox(fetch, opaque...).Fails().Says("a sandbox could have written it")
		u.With("SSL_CERT_FILE=/missing").Sandbox("true").OK().Says("SSL_CERT_FILE is left out")
	})
}

func TestChromiumPolicyInAnImage(t *testing.T) {
	eachWithUsers(t, func(t *testing.T, u *lab.User) {
		const script = "cat /etc/chromium/policies/managed/*.json"
		image := taskImage(t, u, v1.Config{User: "db"})
		u.Sandbox(script, "--temp", image, "--allow", "a.test").Fails()
		u.Sandbox(script, "--temp", image, "--allow", "GET a.test", "--record", "~/record").OK().
			Shows(`{"CACertificates":["MII`)
		if changes := verified(t, u, "~/record").RootChanges; len(changes) > 0 {
			t.Errorf("the record has our mount points: %+v", changes)
		}
	})
}
