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

// NameOf returns the name that an agent would have if it were a command.
func NameOf(command []string) string {
	if len(command) == 0 {
		return ""
	}
	return path.Base(command[0])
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

	// A sandbox has these too. Shows reports whether it has a file of the host's, under the same name.
	Files   Files
	Project string
	// Checkout is the top of the project's repository, or of the one of which that is a worktree.
	Checkout string
	// Home is the name of its home, if that is kept.
	Home  string
	Shows func(path string) bool
}

func (r Request) runs(agent string) bool { return NameOf(r.Spec.Process.Args) == agent }

// Defaults are what the agent's name implied. They hold no key.
type Defaults struct {
	Agent string `json:"agent"`
	// Implied has each addition to the policy and the command, in words.
	Implied  []string `json:"implied,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
	// Supplied names the variables whose values came from the host's settings.
	Supplied []string `json:"-"`
	// Seed, if there is one, is to be planted at Place.
	Seed  *seed.Seed `json:"seed,omitempty"`
	Place seed.Place `json:"place,omitzero"`
	// Saver is a resource that the run of a login needs.
	Saver *LoginSaver `json:"-"`

	newScans seed.Scans
	// replaced is [seed.Bridge.Replaced].
	replaced map[string][]byte
	// seedKey, if set, tells the agent of the stand-in in keyVariable, which is not known until the gate is planned.
	seedKey     func(standIn string)
	keyVariable string
	// given are the stored logins that a named home gets.
	given []string
	home  string
	// hasKey says that the user has a way to the model which the run lacks, and so needs no login.
	hasKey bool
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
	known := rowOf(*r.Policy, d.Agent)
	if r.Policy.NewLogin != "" {
		err := d.prepareNewLogin(r, known)
		return d, err
	}
	if d.Agent == "codex" && r.runs(d.Agent) && r.Door == spec.DoorSandbox {
		replaceCodexModes(r.Spec.Process.Args)
		known.config = seed.Codex(codexProfile(r.Spec.Process.Args))
	}
	if r.Files.ReadOnly {
		d.imply("a read-only project")
	}
	for _, mask := range r.Files.Masks {
		d.imply("mask %s", mask)
	}
	if err := r.checkHidden(); err != nil {
		return d, err
	}
	logins, err := d.connect(r, known)
	if err != nil {
		return d, err
	}
	switch {
	case d.Agent == "pi" && bridges(*r.Policy):
		err = d.bridgePi(r, logins)
	case r.Door == spec.DoorSandbox && bridges(*r.Policy):
		err = d.bridge(r, known.config)
	}
	if err != nil {
		return d, err
	}
	d.seedLogins(r, known, logins)
	d.adviseLogin(r, known)
	args := known.args
	if len(logins) > 0 {
		args = slices.Concat(args, known.login.without)
	} else if len(known.keys) > 0 && isSecret(*r.Policy, known.keys[0]) {
		args = slices.Concat(args, known.withKey)
		d.storeKey(known)
	}
	if len(args) > 0 && r.runs(d.Agent) {
		d.insert(r.Spec.Process, args...)
	}
	if p := r.Policy; known.synthetic.IsValid() && !p.Synthetic.IsValid() && r.Door == spec.DoorSandbox && !p.NoGate {
		p.Synthetic = known.synthetic
		d.imply("synthetic-range %s", p.Synthetic)
	}
	return d, r.Policy.RequireRules()
}

// connect gives the agent its keys or its logins, and the hosts that go with them.
func (d *Defaults) connect(r Request, known row) ([]given, error) {
	if !d.useOwnAPI(r, known) {
		d.hasKey = true
		return nil, nil
	}
	logins, err := d.chooseLogins(r, known)
	if err != nil {
		return nil, err
	}
	return logins, d.allowAll(r, known.endpoints(*r.Policy))
}

// endpoints returns the hosts that go with the agent's key, or else with a login that is made inside.
func (known row) endpoints(p spec.Policy) []string {
	switch {
	case slices.ContainsFunc(known.keys, func(name string) bool { return isSecret(p, name) }):
		return known.hosts
	case len(p.Logins) > 0: // which have brought their own
		return nil
	}
	return slices.Concat(known.hosts, known.loginHosts)
}

func (d *Defaults) allowAll(r Request, endpoints []string) error {
	for _, endpoint := range endpoints {
		if err := d.allow(r, endpoint); err != nil {
			return fmt.Errorf("an endpoint of %s: %w", d.Agent, err)
		}
	}
	return nil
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
			d.implyAllow(r, target, wanted)
		}
	case p.SharesNetwork(r.Door, r.Spec):
		d.warn("an engine's network does not include the host's loopback, so %s cannot reach %s", d.Agent, target)
	case !slices.Contains(p.HostPorts, target.Port):
		p.HostPorts = append(p.HostPorts, target.Port)
		d.imply("host-port %d", target.Port)
	}
	return nil
}

// implyAllow says that a rule was added, or that it is idle.
func (d *Defaults) implyAllow(r Request, target rule.Target, added rule.Rule) {
	deny := r.Policy.Deny
	if len(deny) > 0 && !rule.NewPolicy([]rule.Rule{added}, deny).Connect(target, r.Host.Addrs).Allowed {
		d.warn("%s is denied, so %s cannot reach it", target, d.Agent)
		return
	}
	d.imply("allow %s", added)
}
