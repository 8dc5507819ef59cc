package integration

import (
	"strings"
	"testing"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/intercept"
)

// madeUpRoot returns a root that the host does not have.
func madeUpRoot(t *testing.T) string {
	authority, err := intercept.NewAuthority()
	lab.Check(t, err)
	return string(authority.PEM())
}

func TestAContainerKeepsItsOwnRoots(t *testing.T) {
	const key = "-----BEGIN MADE-UP KEY-----\naHVzaA==\n-----END MADE-UP KEY-----\n"
	system, named, unnamed := madeUpRoot(t), madeUpRoot(t), madeUpRoot(t)
	lab.Each(t, func(t *testing.T, u *lab.User) {
		t.Run("image", func(t *testing.T) {
			u := u.For(t)
			image := saveImage(t, u, "~/image.tar", busyboxImage(t, layer(t,
				"etc/ssl/certs/ca-certificates.crt->/roots", "roots="+system+lab.CA(),
				"named="+key+named, "unnamed="+unnamed)))
			got := u.With("NODE_EXTRA_CA_CERTS=/named").
				Sandbox("cat $SSL_CERT_FILE", "--image", image, "--allow", "GET a.test", "--env", "NODE_EXTRA_CA_CERTS").
				OK().Shows(system, named).Omits(unnamed, "MADE-UP KEY").Stdout
			if n := strings.Count(got, lab.CA()); n != 1 {
				t.Errorf("a root that the host has too is there %d times", n)
			}
		})
		t.Run("bundle with a mount", func(t *testing.T) {
			u := u.For(t)
			bundle := u.Bundle("cat $SSL_CERT_FILE", func(s *specs.Spec) {
				s.Process.Env = append(s.Process.Env, "SSL_CERT_FILE=/dev/named", "PIP_CERT=/dev/zero")
				s.Mounts = append(s.Mounts, specs.Mount{
					Destination: "/dev/named", Type: "bind", Source: u.Write("named", named),
					Options: []string{"bind", "ro"},
				})
			})
			u.Run("run", "--allow", "GET a.test", bundle).OK().Shows(named, lab.CA())
		})
	})
}
