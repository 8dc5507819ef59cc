package agent

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
	"github.com/aisb-runtime/aisb-runtime/pkg/seed"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

const briefing = `## Sandbox

You run in an aisb-runtime sandbox. You can write only %s, and reach only the hosts that
the user has allowed. Any other host fails to resolve, refuses the connection, or answers 403 with the gate's reason.
Do not look for a way around that. Name the host to the user, who can allow it from another terminal in this project:
aisb-runtime gate allow HOST
`

// Files is what an agent's configuration asks of a sandbox's layout.
type Files struct {
	// Shown are directories of the host's that it needs at their own paths, read-only.
	Shown []string
	// Mounted are those that the layout has added. The user has granted the others, with all that they hold.
	Mounted []string
	// ReadOnly says that the user has chosen not to let it write the project.
	ReadOnly bool
	// Masks are for what it may not read in the project, and hidden has what it may not read elsewhere.
	Masks, hidden []string
}

// FilesOf returns what the agent of a sandbox needs. It comes before the layout, and so before [Apply].
func FilesOf(p spec.Policy, home string, command []string) (f Files, err error) {
	if bridges(p) {
		f.Shown = rowOf(p, p.Agent).config.Shown(sourceOf(p, home))
	}
	if p.Agent == "codex" && !p.Temp { // which has no project
		err = f.addCodexLimits(p, home, command)
	}
	return f, err
}

// bridges reports whether a sandbox gets the user's configuration. An image's own home is left as it is.
func bridges(p spec.Policy) bool {
	if p.Agent == "pi" {
		return !p.NoBridge && !p.NoPiConfig
	}
	return !p.NoBridge && rowOf(p, p.Agent).config.Dir != "" && (!p.Temp || p.Image == "") && !isMounted(p)
}

// isMounted reports whether the caller has mounted something in the agent's directory.
func isMounted(p spec.Policy) bool {
	dir := path.Join(spec.SandboxHome, rowOf(p, p.Agent).config.Dir)
	return slices.ContainsFunc(p.Mounts, func(m spec.Mount) bool { return files.Within(m.Destination, dir) })
}

func sourceOf(p spec.Policy, home string) string {
	if p.Agent == "pi" && p.PiDir != "" {
		return p.PiDir
	}
	return rowOf(p, p.Agent).config.Source(home)
}

// bridge plans the seeding of the user's configuration.
func (d *Defaults) bridge(r Request, config seed.Agent) error {
	h := r.forBridge()
	h.Scans = readScans(d.Agent)
	bridge, err := config.Load(h)
	if err != nil {
		return err
	}
	d.noteScans(h.Scans, bridge.Scanned)
	d.replaced = bridge.Replaced
	if bridge.KeyIsApproved {
		d.keyVariable, d.seedKey = seed.ClaudeKey, bridge.ApproveClaudeKey
	}
	d.Seed, d.Place = &bridge.Seed, r.asOuterUser(config.Locate(r.Spec, r.Bundle))
	d.Warnings = append(d.Warnings, bridge.Notes...)
	if names := d.Seed.Names(); len(names) > 0 {
		d.imply("seed %s", strings.Join(names, " "))
	}
	for _, entry := range bridge.Env {
		d.supply(r, entry)
	}
	switch {
	case len(bridge.Args) == 0:
	case r.runs(d.Agent):
		d.insert(r.Spec.Process, bridge.Args...)
	default:
		d.warn("the command is not %s itself, so it lacks your plugins\nhint: start it with %s",
			d.Agent, strings.Join(bridge.Args, " "))
	}
	return nil
}

// supply gives a variable that the policy names the value that the host's settings have for it.
func (d *Defaults) supply(r Request, entry string) {
	name, value, _ := strings.Cut(entry, "=")
	if isSecret(*r.Policy, name) {
		setSecretValue(r.Policy, name, value)
	} else {
		r.Spec.Process.Env = spec.SetEnv(r.Spec.Process.Env, entry)
	}
	d.Supplied = append(d.Supplied, name)
}

// asOuterUser gives a place the ids of a sandbox's command, whose own are those of a nested namespace.
func (r Request) asOuterUser(place seed.Place) seed.Place {
	outer := spec.IDsOf(r.Spec).Outer(spec.UserOf(r.Spec.Process))
	place.UID, place.GID, place.Groups = outer.UID, outer.GID, nil
	return place
}

// forBridge describes a sandbox as the policy has made it.
func (r Request) forBridge() seed.Host {
	p := r.Policy
	writable := "the project, your home and /tmp"
	if r.Files.ReadOnly {
		writable = "your home and /tmp"
	}
	return seed.Host{
		Home: r.Host.Home, ContainerHome: cmp.Or(spec.Getenv(r.Spec.Process.Env, "HOME"), spec.SandboxHome),
		Project: r.Project, Checkout: r.Checkout, Mounted: r.Files.Mounted, HasImage: p.Image != "",
		Briefing: fmt.Sprintf(briefing, writable), ToReach: r.toReach,
		Shows: func(name string) bool {
			return r.Shows(name) || slices.ContainsFunc(r.Files.Shown, func(dir string) bool {
				return files.Within(filepath.Clean(name), dir) && files.Within(files.Real(name), files.Real(dir))
			})
		},
		Passes: func(name string) bool {
			return slices.Contains(p.Env, name) || isSecret(*p, name) || spec.Getenv(r.Spec.Process.Env, name) != ""
		},
		Getenv: func(name string) string {
			if !isSecret(*p, name) {
				return cmp.Or(os.Getenv(name), spec.Getenv(r.Spec.Process.Env, name))
			}
			value, _ := host.Secret(name) // the settings may have one
			return value
		},
	}
}

// toReach returns the flag that a sandbox lacks to reach a URL or a preset, or "".
func (r Request) toReach(endpoint string) string {
	p := r.Policy
	if p.Net == spec.NetFull {
		return ""
	}
	if name, isPreset := strings.CutPrefix(endpoint, "@"); isPreset {
		isAllowed := func(preset spec.Preset) bool {
			return preset.Key == "allow" && (preset.Name == name || preset.Name == "internet")
		}
		if slices.ContainsFunc(p.Presets, isAllowed) {
			return ""
		}
		return "--allow " + endpoint
	}
	target, err := rule.ParseTarget(endpoint)
	switch {
	case err != nil:
		return "--allow HOST"
	case target.IsLoopback() && !slices.Contains(p.HostPorts, target.Port):
		return fmt.Sprint("--host-port ", target.Port)
	case !target.IsLoopback() && !rule.NewPolicy(p.Allow, p.Deny).Connect(target, r.Host.Addrs).Allowed:
		return "--allow " + target.String()
	}
	return ""
}
