package agent

import (
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/pkg/seed"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

const briefing = `## Sandbox

You run in an aisb-runtime sandbox. You can write only the project, your home and /tmp, and reach only the hosts that
the user has allowed. Any other host fails to resolve, refuses the connection, or answers 403 with the gate's reason.
Do not look for a way around that. Name the host to the user, who can allow it from another terminal in this project:
aisb-runtime gate allow HOST
`

// bridge plans the seeding of the user's configuration.
// A bundle's home, an image's own, and one that the caller has mounted a configuration in are left as they are.
func (d *Defaults) bridge(r Request, config seed.Agent) (err error) {
	p := r.Policy
	dir := path.Join(spec.SandboxHome, config.Dir)
	isMounted := slices.ContainsFunc(p.Mounts, func(m spec.Mount) bool { return files.Within(m.Destination, dir) })
	if r.Door != spec.DoorSandbox || p.Temp && p.Image != "" || isMounted {
		return nil
	}
	d.Seed, err = config.Load(seed.Host{
		Home: r.Host.Home, ContainerHome: spec.SandboxHome, KeepsProject: p.Review || p.Temp, Briefing: briefing,
		Shows: func(name string) bool {
			name = files.Real(name)
			return files.Within(name, "/usr") || slices.ContainsFunc(r.Spec.Mounts, func(m specs.Mount) bool {
				return (m.Source == m.Destination || m.Type == "overlay") && files.Within(name, m.Destination)
			})
		},
	})
	if err != nil {
		return err
	}
	d.Place = config.Locate(r.Spec, r.Bundle)
	d.Place.UID, d.Place.GID = 0, 0 // the command's own id is one of a nested namespace
	d.imply("seed %s", strings.Join(d.Seed.Names(), " "))
	return nil
}
