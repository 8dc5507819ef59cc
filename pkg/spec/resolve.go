package spec

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Sources holds everything that can say something about policy, weakest
// first. All but the annotations are trusted.
type Sources struct {
	// Config is the host's configuration: the system's file, then the user's.
	Config []*File
	// Policy is the file that the caller named, if any.
	Policy *File
	// Environ is the caller's environment, never the container's.
	Environ []string
	Flags   []Flag
	// Dir is what relative paths in Environ and Flags are relative to.
	Dir string
	// Real, if set, resolves the links in a path.
	Real func(path string) string
	// InCheckout, if set, returns the same place in the main checkout for a directory of a linked worktree.
	InCheckout func(dir string) string
	// Annotations are a tenant's: they can only ask for what the rest permits.
	Annotations map[string]string
	// Pod is the Kubernetes pod that the container belongs to, or nil.
	Pod *Pod
	// Registries has the presets that depend on the host's tools.
	Registries map[string]Finder
	// Roots are files that the caller's own programs trust. They count as the ca key
	// in a sandbox, and for a bundle if the gate has to verify servers.
	Roots []string
}

// Resolve merges the sources into one policy, and returns warnings to print.
func Resolve(door Door, src Sources, h Host) (_ Policy, warnings []string, err error) {
	f, err := src.fold(door, h)
	if err != nil {
		return Policy{}, nil, err
	}
	p, src, tenant, warnings := f.Policy, f.sources, f.tenant, f.warnings
	if err := src.applyNamespaceCeiling(&p, h); err != nil {
		return Policy{}, nil, err
	}
	p.Pod = src.Pod
	if len(tenant) == 0 {
		p.dropPresets("ceiling") // only annotations are held to it
	}
	named := len(p.CA)
	p.CA = append(p.CA, src.Roots...) // a preset may need them
	x := &expander{Sources: src, door: door, found: map[string]Expansion{}}
	if err := x.expand(&p, &p); err != nil {
		return Policy{}, nil, err
	}
	if err := p.admit(tenant, h, x); err != nil {
		return Policy{}, nil, err
	}
	warnings = append(warnings, x.warnings...)
	p.Allow, p.Deny, p.HostPorts = unique(p.Allow), unique(p.Deny), unique(p.HostPorts)
	p.Publish = unique(p.Publish)
	if err := p.resolveProxy(door, src.Environ); err != nil {
		return Policy{}, nil, err
	}
	if door != DoorSandbox && !p.Network().Inspects() {
		p.CA = p.CA[:named]
	}
	p.Secrets, p.CA = unique(p.Secrets), unique(p.CA)
	p.Devices = unique(p.Devices)
	p.Env, p.Tools, p.Mounts = unique(p.Env), unique(p.Tools), unique(p.Mounts)
	if err := errors.Join(p.resolveAgent(), p.resolveWorkspace(door, h), p.resolveUser(door)); err != nil {
		return p, warnings, err
	}
	return p, warnings, p.checkNet()
}

// Image returns the image of a sandbox's policy, or "". It looks up no preset, which can take a while.
func (src Sources) Image(h Host) (string, error) {
	f, err := src.fold(DoorSandbox, h)
	return f.Image, err
}

// folded is what the trusted sources add up to.
type folded struct {
	Policy
	// sources include the tables of the project.
	sources  Sources
	tenant   []setting
	warnings []string
}

func (src Sources) fold(door Door, h Host) (f folded, err error) {
	var tables []project
	if door == DoorSandbox {
		if src, tables, err = src.withProjects(h); err != nil {
			return f, err
		}
	}
	f.Agents = src.Agents()
	src.Flags = slices.DeleteFunc(slices.Clone(src.Flags), func(flag Flag) bool {
		return flag.Implied && !f.KnowsAgent(flag.Value)
	})
	layers, warnings, err := src.trusted(door)
	if err != nil {
		return f, err
	}
	f.tenant, err = fromAnnotations(src.Annotations)
	if err != nil {
		return f, err
	}
	name, chosen, err := src.chooseProfile(layers, f.tenant)
	if err != nil {
		return f, err
	}
	layers = slices.Insert(layers, len(src.Config), chosen)

	for _, layer := range layers {
		if err := f.applySource(door, layer, h); err != nil {
			return f, err
		}
	}
	for _, table := range tables {
		masks, err := src.masksIn(src.real(cmp.Or(f.Project, src.Dir)), table, h)
		if err != nil {
			return f, err
		}
		f.Masks, f.ProjectTables = append(f.Masks, masks...), append(f.ProjectTables, table.path)
	}
	f.Profile, f.sources, f.warnings = name, src, warnings
	return f, nil
}

// trusted returns the settings of each trusted source, weakest first.
func (src Sources) trusted(door Door) (layers [][]setting, warnings []string, err error) {
	environ, warnings, err := fromEnviron(src.Environ, src.Dir)
	if err != nil {
		return nil, nil, err
	}
	flags, err := fromFlags(src.Flags, src.Dir)
	if err != nil {
		return nil, nil, err
	}
	var named []setting
	if src.Policy != nil {
		if err := src.Policy.checkNoHostTables(); err != nil {
			return nil, nil, err
		}
		named = src.Policy.settings
	}
	// The configuration and the environment serve every door, but what was
	// given for this one call must apply to it.
	for _, s := range slices.Concat(named, flags) {
		if s.key.SandboxOnly && door != DoorSandbox {
			return nil, nil, s.wrap(errors.New("only the sandbox command takes this key\n" +
				"hint: a bundle or an engine names its own mounts and variables"))
		}
	}
	for _, f := range src.Config {
		layers = append(layers, f.settings)
	}
	byDefault, err := src.ofNamespace("profile")
	if err != nil {
		return nil, nil, err
	}
	if len(byDefault) > 0 { // it comes after the defaults of the configuration's files
		last := len(layers) - 1
		layers[last] = slices.Concat(layers[last], byDefault)
	}
	return append(layers, named, environ, flags), warnings, nil
}

// chooseProfile returns the profile in force. An annotation may replace the
// configuration's default, but not one that the caller asked for.
func (src Sources) chooseProfile(layers [][]setting, tenant []setting) (name string, settings []setting, err error) {
	var choice setting
	var byCaller, byTenant bool
	for i, layer := range append(slices.Clip(layers), tenant) {
		for _, s := range layer {
			// A tenant who names none gets the default, and must not be able to leave that for none.
			if s.key.Name != "profile" || i == len(layers) && s.items[0] == "" {
				continue
			}
			if s.items[0] == name { // a caller who names the default has picked it too
				byCaller = byCaller || name != "" && i >= len(src.Config)
				continue
			}
			byTenant = i == len(layers)
			if byTenant && byCaller {
				return "", nil, s.wrap(fmt.Errorf("the host has fixed the profile as %q", name))
			}
			choice, name, byCaller = s, s.items[0], i >= len(src.Config)
		}
	}
	if name == "" {
		return "", nil, nil
	}

	known := map[string]profile{}
	for _, f := range append(slices.Clip(src.Config), src.Policy) {
		if f != nil {
			maps.Copy(known, f.profiles)
		}
	}
	if byTenant {
		maps.DeleteFunc(known, func(_ string, p profile) bool { return !p.selectable })
	}
	if p, ok := known[name]; ok {
		if err := p.checkUser(name, src.Pod, byTenant); err != nil {
			return "", nil, choice.wrap(err)
		}
		return name, p.settings, nil
	}
	// A tenant is not told of other namespaces' profiles.
	maps.DeleteFunc(known, func(name string, p profile) bool { return p.checkUser(name, src.Pod, byTenant) != nil })
	hint := "define it as [profile." + name + "] in /etc/aisb/config.toml"
	if len(known) > 0 {
		hint = "the choices are " + strings.Join(slices.Sorted(maps.Keys(known)), ", ")
	}
	if byTenant {
		return "", nil, choice.wrap(fmt.Errorf("no profile %q says selectable = true\nhint: %s", name, hint))
	}
	return "", nil, choice.wrap(fmt.Errorf("there is no profile %q\nhint: %s", name, hint))
}

// applySource applies one trusted source.
func (p *Policy) applySource(door Door, layer []setting, h Host) error {
	// A source that turns the rules off beats the rules of weaker ones.
	for _, s := range layer {
		if s.key.Name == "net" && !strings.EqualFold(s.items[0], string(NetAllow)) {
			p.Allow, p.HostPorts = nil, nil
			p.dropPresets("allow")
		}
	}
	var alone Policy
	for _, s := range layer {
		if s.key.SandboxOnly && door != DoorSandbox {
			continue
		}
		err := s.apply(p, h)
		if err == nil && !s.key.List { // resolveHome looks at no list
			err = s.apply(&alone, h)
		}
		if err != nil {
			return err
		}
	}
	return p.resolveHome(alone)
}

// checkNet refuses a mode that would leave rules without effect, or the reverse.
func (p Policy) checkNet() error {
	mode := p.Mode()
	switch {
	case mode == NetAllow && p.Agent == "":
		return p.RequireRules()
	case mode != NetAllow && len(p.Allow) > 0:
		return fmt.Errorf("net is %s, so the rule allow %s would do nothing\n"+
			"hint: drop the rule, or use --net allow", mode, p.Allow[0])
	case !mode.Gated() && len(p.HostPorts) > 0:
		return fmt.Errorf("net is %s, and host-port needs the gate\nhint: drop host-port, or use --net allow", mode)
	case mode == NetFull && len(p.Deny) > 0:
		return fmt.Errorf("net is full, so nothing would enforce the rule deny %s\n"+
			"hint: drop the rule, or use --net allow", p.Deny[0])
	}
	return nil
}

// RequireRules refuses the mode allow with nothing allowed. [Resolve] leaves
// this to whoever adds the rules that an agent implies.
func (p Policy) RequireRules() error {
	if p.Net == NetAllow && len(p.Allow)+len(p.HostPorts) == 0 {
		return errors.New("net is allow, but the list of allowed hosts is empty\n" +
			"hint: add --allow HOST, or use --net deny to refuse everything")
	}
	return nil
}

func unique[T comparable](list []T) []T {
	seen := make(map[T]bool, len(list))
	return slices.DeleteFunc(list, func(item T) bool {
		repeated := seen[item]
		seen[item] = true
		return repeated
	})
}
