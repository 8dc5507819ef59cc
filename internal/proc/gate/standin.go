package gate

import (
	"cmp"
	"crypto/rand"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/intercept"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// standIn returns what a container holds in place of a secret.
// An agent may store it in a home, so there it stays the same.
func standIn(n spec.Network, home, name string) string {
	seed := rand.Text()
	if home != "" {
		seed = host.DataDir() + "\x00" + home
	}
	stored, _ := host.Secret(name) // the start reports one that is missing
	value := cmp.Or(n.SecretValues[name], stored)
	return intercept.StandIn(seed+"\x00"+name, value)
}
