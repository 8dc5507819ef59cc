// Package agent works out what an agent's name implies: the hosts that it may
// reach, its arguments and variables, and what is seeded into its home.
package agent

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
	"github.com/aisb-runtime/aisb-runtime/pkg/seed"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// Named returns the agent that a command starts, if any.
func Named(command []string) string {
	if len(command) == 0 {
		return ""
	}
	name := path.Base(command[0])
	if _, ok := table[name]; !ok {
		return ""
	}
	return name
}

// Request is a container whose policy may name an agent.
type Request struct {
	Door   spec.Door
	ID     string
	Bundle string
	Host   spec.Host
	// Spec and Policy are changed in place.
	Spec   *specs.Spec
	Policy *spec.Policy
}

// Defaults are what the agent's name implied. They hold no key.
type Defaults struct {
	Agent string `json:"agent"`
	// Implied has each addition to the policy and the command, in words.
	Implied  []string `json:"implied,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
	// Seed, if there is one, is to be planted at Place.
	Seed  *seed.Seed `json:"seed,omitempty"`
	Place seed.Place `json:"place,omitzero"`
}

func (d *Defaults) imply(format string, args ...any) {
	d.Implied = append(d.Implied, fmt.Sprintf(format, args...))
}

func (d *Defaults) warn(format string, args ...any) {
	d.Warnings = append(d.Warnings, fmt.Sprintf(format, args...))
}

// Apply applies the agent's defaults to a request. It writes nothing.
func Apply(r Request) (Defaults, error) {
	d := Defaults{Agent: r.Policy.Agent}
	if d.Agent == "" || r.Spec.Process == nil || r.Spec.Root == nil || r.Spec.Linux == nil {
		return d, nil // hardening refuses such a spec
	}
	known := table[d.Agent]
	endpoints := known.hosts
	var err error
	switch {
	case r.Policy.NoBridge:
	case d.Agent == "pi" && !r.Policy.NoPiConfig:
		endpoints, err = d.bridgePi(r)
	case known.config != nil:
		err = d.bridge(r, *known.config)
	}
	if err != nil {
		return d, err
	}
	if len(known.args) > 0 && Named(r.Spec.Process.Args) == d.Agent {
		d.insert(r.Spec.Process, known.args...)
	}
	if p := r.Policy; known.synthetic.IsValid() && !p.Synthetic.IsValid() && r.Door == spec.DoorSandbox && !p.NoGate {
		p.Synthetic = known.synthetic
		d.imply("synthetic-range %s", p.Synthetic)
	}
	d.keepAPIKeys(r)
	for _, endpoint := range endpoints {
		if err := d.allow(r, endpoint); err != nil {
			return d, fmt.Errorf("an endpoint of %s: %w", d.Agent, err)
		}
	}
	return d, r.Policy.RequireRules()
}

// insert puts arguments first, where the user's own can override them.
func (d *Defaults) insert(p *specs.Process, args ...string) {
	p.Args = slices.Concat(p.Args[:1], args, p.Args[1:])
	d.imply("arguments %s", strings.Join(args, " "))
}

// allow lets the agent reach an endpoint, unless the policy says otherwise.
func (d *Defaults) allow(r Request, endpoint string) error {
	target, err := rule.ParseTarget(endpoint)
	if err != nil {
		return err
	}
	wanted, err := rule.Parse(target.String())
	if err != nil && !target.IsLoopback() {
		return err
	}
	p := r.Policy
	_, byTenant := r.Spec.Annotations[spec.Key{Name: "agent"}.Annotation()]
	admits := func(ceiling []rule.Rule) bool {
		return len(ceiling) > 0 && !target.IsLoopback() && rule.CheckTenant(wanted, ceiling, r.Host.Addrs) == nil
	}
	switch {
	case p.Net == spec.NetFull:
	case p.Net == spec.NetDeny || p.Net == spec.NetNone:
		d.warn("net is %s, so %s cannot reach %s", p.Net, d.Agent, target)
	case byTenant && p.Ceiling != nil && !admits(p.Ceiling):
		d.warn("%s is beyond the host's ceiling, so %s cannot reach it", target, d.Agent)
	case !target.IsLoopback():
		if !slices.Contains(p.Allow, wanted) {
			p.Allow = append(p.Allow, wanted)
			d.imply("allow %s", wanted)
		}
	case p.SharesNetwork(r.Door, r.Spec):
		d.warn("an engine's network does not include the host's loopback, so %s cannot reach %s", d.Agent, target)
	case !slices.Contains(p.HostPorts, target.Port):
		p.HostPorts = append(p.HostPorts, target.Port)
		d.imply("host-port %d", target.Port)
	}
	return nil
}
