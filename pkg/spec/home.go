package spec

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"strings"
)

// SandboxAgents is where the user's skills are shown.
const SandboxAgents = SandboxHome + "/.agents"

// Home returns the name of a sandbox's home: the one that was asked for, or else
// that of its project's own. It returns nothing if the home is ephemeral.
func (p Policy) Home(projects string) string {
	if p.EphemeralHome {
		return ""
	}
	return cmp.Or(p.HomeVolume, projects)
}

// AgentsSource returns the host's directory that a sandbox sees as ~/.agents,
// unless it declines to.
func (p Policy) AgentsSource(h Host) string { return cmp.Or(p.AgentsDir, path.Join(h.Home, ".agents")) }

// ParseHomeName checks the name of a home, which becomes a directory's name.
func ParseHomeName(s string) (string, error) {
	const alphanumeric = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	if s == "" || len(s) > 128 || !strings.Contains(alphanumeric, s[:1]) || strings.Trim(s, alphanumeric+"_.-") != "" {
		return "", fmt.Errorf("%q is not the name of a home\n"+
			"hint: give a name, not a path: a letter or digit, then up to 127 of those or _ . -", s)
	}
	return s, nil
}

// resolveHome lets a source override the opposite key of a weaker one: home-volume
// turns ephemeral-home off, for example. alone is what that source sets by itself.
func (p *Policy) resolveHome(alone Policy) error {
	switch {
	case alone.HomeVolume != "" && alone.EphemeralHome:
		return errors.New("home-volume contradicts ephemeral-home\nhint: give one of them")
	case alone.AgentsDir != "" && alone.NoAgents:
		return errors.New("agents-dir contradicts no-agents\nhint: give one of them")
	}
	if alone.Temp {
		p.HomeVolume, p.AgentsDir = alone.HomeVolume, alone.AgentsDir
	}
	p.EphemeralHome = p.EphemeralHome && alone.HomeVolume == ""
	p.NoAgents = p.NoAgents && alone.AgentsDir == ""
	return nil
}

// HomeMountPoints returns where the runtime mounts something in a home that
// earlier runs could write.
func (plan *Plan) HomeMountPoints() []string {
	if plan.mountsAgents() {
		return []string{SandboxAgents}
	}
	if plan.Door != DoorSandbox || plan.Policy.EphemeralHome {
		return nil
	}
	points := []string{SandboxAgents}
	for _, m := range plan.Spec.Mounts {
		if strings.HasPrefix(m.Destination, SandboxHome+"/") {
			points = append(points, m.Destination)
		}
	}
	return unique(points)
}

// mountsAgents reports whether agents-dir is mounted in a bundle. A sandbox's
// layout brings its own.
func (plan *Plan) mountsAgents() bool {
	return plan.Door != DoorSandbox && plan.Policy.AgentsDir != "" && !plan.Policy.NoAgents
}

func (plan *Plan) mountAgents(Host) error {
	if !plan.mountsAgents() {
		return nil
	}
	for _, m := range plan.Spec.Mounts {
		if strings.HasPrefix(path.Join("/", m.Destination)+"/", SandboxAgents+"/") {
			return fmt.Errorf("the mount at %s would replace the host's agents-dir\n"+
				"hint: drop the mount, or decline the directory with the annotation aisb.no-agents=true", m.Destination)
		}
	}
	plan.Spec.Mounts = append(plan.Spec.Mounts, Bind{Source: plan.Policy.AgentsDir, Destination: SandboxAgents}.mount())
	return nil
}
