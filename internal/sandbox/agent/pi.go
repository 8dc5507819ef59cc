package agent

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/aisb-runtime/aisb-runtime/pkg/seed"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// piVerbs must be pi's first argument: after a flag, each is a prompt.
var piVerbs = []string{"install", "remove", "uninstall", "update", "list", "config", "auth", "mcp"}

// Pi describes the bridge that a policy asks for. Nothing can be added to the
// process's environment until the caller sets Getenv.
func Pi(p spec.Policy, process *specs.Process) (seed.Pi, error) {
	pi := seed.Pi{Dir: p.PiDir, Env: process.Env}
	if p.Thinking != "host" {
		pi.Thinking = cmp.Or(p.Thinking, "xhigh")
	}
	if NameOf(process.Args) == "pi" {
		pi.Provider = option(process.Args, "--provider")
	}
	if _, err := os.Stat(p.PiDir + "/."); p.PiDir != "" && err != nil {
		return pi, fmt.Errorf("pi-dir: %w\n"+
			"hint: name the directory that holds pi's settings.json, such as ~/.pi/agent", err)
	}
	return pi, nil
}

// option returns the value that pi will take for a flag.
func option(args []string, flag string) (value string) {
	for i := 1; i+1 < len(args) && args[i] != "--"; i++ {
		if args[i] == flag {
			value = args[i+1]
		}
	}
	return value
}

// bridgePi bridges the host's configuration, and allows its endpoints.
func (d *Defaults) bridgePi(r Request, logins []given) error {
	process := r.Spec.Process
	pi, err := Pi(*r.Policy, process)
	if err != nil {
		return err
	}
	for _, login := range logins {
		pi.LoggedIn = append(pi.LoggedIn, login.key)
	}
	pi.Getenv = func(name string) string {
		if isSecret(*r.Policy, name) {
			return "a stand-in takes its place"
		}
		return os.Getenv(name)
	}
	if r.Door == spec.DoorSandbox {
		pi.Dir, pi.Host = sourceOf(*r.Policy, r.Host.Home), new(r.forBridge())
	}
	// A pod's first container fixes its network, but runs no agent.
	isPause := r.Door == spec.DoorEngine && spec.IsPause(r.ID, r.Spec, r.Host)
	if isPause {
		pi.Getenv = func(string) string { return "set in the agent's container" }
	}
	pi.Scans = readScans(d.Agent)
	bridge, err := pi.Load()
	if err != nil {
		return err
	}
	d.noteScans(pi.Scans, bridge.Scanned)
	d.replaced = bridge.Replaced
	if r.Policy.SharesNetwork(r.Door, r.Spec) {
		// Its members must agree on the rules, whichever variables each has.
		bridge.Endpoints = append(bridge.Endpoints, bridge.Unused...)
	}
	if isPause {
		return d.allowAll(r, bridge.Endpoints)
	}
	d.Warnings = append(d.Warnings, bridge.Notes...)
	d.Place = seed.Locate(r.Spec, r.Bundle)
	if names := bridge.Names(); len(names) > 0 {
		d.Seed = &bridge.Seed
		d.imply("seed %s", strings.Join(names, " "))
	} else if d.Place.WasSeeded() {
		d.Seed = &bridge.Seed
	}
	if r.Door == spec.DoorSandbox {
		d.Place = r.asOuterUser(d.Place)
	}

	isPi := r.runs("pi")
	isVerb := isPi && len(process.Args) > 1 && slices.Contains(piVerbs, process.Args[1])
	setsOffline := func(entry string) bool { return strings.HasPrefix(entry, "PI_OFFLINE=") }
	if !isVerb && !slices.ContainsFunc(process.Env, setsOffline) {
		bridge.Env = append(bridge.Env, "PI_OFFLINE=1") // each refused download would cost it 15 s
	}
	d.supplyPi(r, bridge)
	switch {
	case pi.Thinking == "" || isVerb:
	case isPi:
		d.passLevel(process, pi.Thinking)
	default:
		d.warn("the command is not pi itself, "+
			"so resuming with -c or a project's .pi/settings.json can lower thinking %s\n"+
			"hint: start pi with --thinking %[1]s", pi.Thinking)
	}
	return d.allowAll(r, bridge.Endpoints)
}

// supplyPi gives the container a bridge's variables. The gate keeps each key that it can.
func (d *Defaults) supplyPi(r Request, bridge *seed.Bridge) {
	for _, entry := range slices.Compact(slices.Sorted(slices.Values(bridge.Env))) {
		name, value, _ := strings.Cut(entry, "=")
		if _, isProviders := bridge.SentTo[name]; !isProviders && name != "PI_OFFLINE" {
			d.supply(r, entry)
			continue
		}
		if d.keep(r, name, value, bridge.SentTo[name]) {
			continue
		}
		if to, isKey := bridge.SentTo[name]; isKey && len(to) == 0 && r.Door == spec.DoorSandbox && hasGate(r) {
			d.handOverIfAsked(r, entry)
			continue
		}
		r.Spec.Process.Env = spec.SetEnv(r.Spec.Process.Env, entry)
		d.imply("env %s", name)
	}
}

// handOverIfAsked deals with a key that the gate cannot keep, since we do not know whose it is.
func (d *Defaults) handOverIfAsked(r Request, entry string) {
	if name, _, _ := strings.Cut(entry, "="); slices.Contains(r.Policy.Env, name) {
		d.supply(r, entry)
	} else {
		d.warn("%s is not passed, since its provider has no baseUrl in models.json\n"+
			"hint: give it one, and the gate keeps the key; or hand the key over with --env %[1]s", name)
	}
}

// passLevel gives pi the level as a flag too, which a resumed session and a
// project's settings cannot override.
func (d *Defaults) passLevel(p *specs.Process, level string) {
	_, own := seed.CutLevel(option(p.Args, "--model"))
	switch own = cmp.Or(option(p.Args, "--thinking"), own); own {
	case "":
		d.insert(p, "--thinking", level)
	case level:
	default:
		d.warn("pi's own arguments ask for thinking %s, which for this run overrides %s", own, level)
	}
}
