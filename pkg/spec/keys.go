package spec

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
)

// Key is one row of the policy table. Its name is the flag and the TOML key,
// and gives the variable and the annotation.
type Key struct {
	Name string
	// Arg names the value in help. A key without one is a switch.
	Arg     string
	Help    string
	Default string
	// List keys add up across sources; for the others the last source wins.
	List bool
	// SandboxOnly keys shape what a bundle brings with it.
	SandboxOnly bool
	// BundleOnly keys concern annotations or engines, which a sandbox has none of.
	BundleOnly bool
	// Tenant says what an annotation may do with the key. Empty is nothing.
	Tenant string

	// set stores a trusted value.
	set func(p *Policy, v value) error
	// admit merges into p what an annotation set in asked, or refuses it.
	admit func(p *Policy, asked Policy, h Host) error
}

// Variable returns the key's name in the caller's environment.
func (k Key) Variable() string {
	return variablePrefix + strings.ToUpper(strings.ReplaceAll(k.Name, "-", "_"))
}

// Annotation returns the key's name in an OCI spec.
func (k Key) Annotation() string { return annotationPrefix + k.Name }

const (
	variablePrefix   = "AISB_"
	annotationPrefix = "aisb."
	toLower          = "to lower it"
	toDecline        = "to turn it on"
)

// ExtraArgs is the variable that holds more flags for a sandbox. Its reader
// passes them as [Sources.Flags].
const ExtraArgs = variablePrefix + "EXTRA_ARGS"

// Keys returns the policy table.
func Keys() []Key { return slices.Clone(keys) }

var keys = []Key{{
	Name: "net", Arg: "MODE", Default: "allow with a rule, else deny",
	Help: "deny (refuse and report everything), allow (what the rules admit), " +
		"none (loopback only) or full (no fence)",
	set:    one(func(p *Policy) *NetMode { return &p.Net }, parseNet),
	Tenant: "to tighten it", admit: admitNet,
}, {
	Name: "allow", Arg: "RULE", List: true,
	Help: "a host or address that may be reached, such as example.com, *.example.com:22, " +
		"192.0.2.0/24:443 or the preset @npm",
	set:    ruleOrPreset("allow"),
	Tenant: "within the ceiling", admit: admitAllow,
}, {
	Name: "deny", Arg: "RULE", List: true,
	Help:   "a host or address that may not be reached, whatever allows it",
	set:    ruleOrPreset("deny"),
	Tenant: "yes", admit: admitDeny,
}, {
	Name: "host-port", Arg: "PORT", List: true,
	Help: "a port of the host's loopback, made reachable as localhost:PORT",
	set:  many(func(p *Policy) *[]uint16 { return &p.HostPorts }, parsePort),
}, {
	Name: "publish", Arg: "[[ADDRESS:]HOSTPORT:]PORT", List: true,
	Help: "a port of the sandbox's loopback, made reachable on the host's 127.0.0.1, or on ADDRESS",
	set:  many(func(p *Policy) *[]Published { return &p.Publish }, parsePublished),
}, {
	Name: "upstream-proxy", Arg: "URL", Default: "the caller's HTTPS_PROXY, but not an engine's",
	Help: "an HTTP proxy for the gate to connect through, except to the hosts in NO_PROXY; or none",
	set:  one(func(p *Policy) *Proxy { return &p.Proxy }, parseProxy),
}, {
	Name: "synthetic-range", Arg: "PREFIX", Default: "198.19.0.0/16",
	Help: "the IPv4 addresses that the gate answers lookups with",
	set:  one(func(p *Policy) *netip.Prefix { return &p.Synthetic }, parseSyntheticRange),
}, {
	Name: "secret", Arg: "NAME=HOST", List: true,
	Help:   "a variable that holds a stand-in; the gate puts the caller's value in requests to HOST",
	set:    many(func(p *Policy) *[]rule.Secret { return &p.Secrets }, rule.ParseSecret),
	Tenant: "for a variable of the container's own", admit: admitSecret,
}, {
	Name: "ca", Arg: "FILE", List: true,
	Help: "more roots, in PEM, for the gate and the sandbox to trust",
	set: func(p *Policy, v value) error {
		p.CA = append(p.CA, v.abs(v.text))
		return nil
	},
}, {
	Name: "memory", Arg: "SIZE", Default: "half the RAM; 512m with temp",
	Help:   "the memory limit; swap adds nothing to it",
	set:    one(func(p *Policy) *Size { return &p.Limits.Memory }, sizeOfAtLeast(8*MiB)),
	Tenant: toLower, admit: admitLowering(func(l *Limits) *Size { return &l.Memory }),
}, {
	Name: "cpus", Arg: "N", Default: "all; 1 with temp",
	Help:   "how many CPUs' worth of time may be used",
	set:    one(func(p *Policy) *float64 { return &p.Limits.CPUs }, parseCPUs),
	Tenant: toLower, admit: admitLowering(func(l *Limits) *float64 { return &l.CPUs }),
}, {
	Name: "pids", Arg: "N", Default: "4096; 256 with temp",
	Help:   "how many processes and threads may exist",
	set:    one(func(p *Policy) *int64 { return &p.Limits.Pids }, parsePids),
	Tenant: toLower, admit: admitLowering(func(l *Limits) *int64 { return &l.Pids }),
}, {
	Name: "tmp-size", Arg: "SIZE", Default: "half the memory limit",
	Help:   "the size of each temporary file system, such as /dev/shm, or /tmp without an image",
	set:    one(func(p *Policy) *Size { return &p.Limits.TmpSize }, sizeOfAtLeast(64*KiB)),
	Tenant: toLower, admit: admitLowering(func(l *Limits) *Size { return &l.TmpSize }),
}, {
	Name: "timeout", Arg: "TIME", Default: "none",
	Help:   "wall-clock time until TERM, which KILL follows; a bare number is seconds",
	set:    one(func(p *Policy) *Duration { return &p.Limits.Timeout }, ParseDuration),
	Tenant: "to set or lower it", admit: admitLowering(func(l *Limits) *Duration { return &l.Timeout }),
}, {
	Name: "env", Arg: "NAME", List: true, SandboxOnly: true,
	Help: "a variable whose value is passed from the caller's environment",
	set:  many(func(p *Policy) *[]string { return &p.Env }, parseEnvName),
}, {
	Name: "project", Arg: "DIR", Default: "the current directory", SandboxOnly: true,
	Help: "the directory that is writable, in which the current one must lie",
	set:  onePath(func(p *Policy) *string { return &p.Project }),
}, {
	Name: "temp", SandboxOnly: true,
	Help: "work in a fresh directory that is removed afterwards, with an ephemeral home and no ~/.agents",
	set:  one(func(p *Policy) *bool { return &p.Temp }, parseBool),
}, {
	Name: "from", Arg: "DIR", SandboxOnly: true,
	Help: "a directory to copy into the workspace of temp",
	set:  onePath(func(p *Policy) *string { return &p.From }),
}, {
	Name: "review", SandboxOnly: true,
	Help: "hold the changes to the project until review apply",
	set:  one(func(p *Policy) *bool { return &p.Review }, parseBool),
}, {
	Name: "no-undo", SandboxOnly: true,
	Help: "take no checkpoint of the project, so that the run cannot be undone",
	set:  one(func(p *Policy) *bool { return &p.NoUndo }, parseBool),
}, {
	Name: "disk", Arg: "SIZE", Default: "none", SandboxOnly: true,
	Help: "how much may be written to the workspace of temp or review, and to an image",
	set:  one(func(p *Policy) *Size { return &p.Limits.Disk }, sizeOfAtLeast(MiB)),
}, {
	Name: "image", Arg: "REF", Default: "the host's /usr", SandboxOnly: true,
	Help: "the root file system: an image in a registry, an OCI layout, an archive or snapshot:NAME",
	set:  setImage,
}, {
	Name: "user", Arg: "USER[:GROUP]", Default: "the image's USER; root with fakeroot", SandboxOnly: true,
	Help: "whom the command runs as in an image, with temp",
	set:  one(func(p *Policy) *string { return &p.User }, parseUser),
}, {
	Name:   "fakeroot",
	Help:   "run as uid 0 with its file and uid capabilities, only inside a user namespace",
	set:    one(func(p *Policy) *bool { return &p.Fakeroot }, parseBool),
	Tenant: "yes", admit: admitAny(func(p *Policy) *bool { return &p.Fakeroot }),
}, {
	Name:   "read-only",
	Help:   "put no writable layer over the image, or make a bundle's root read-only",
	set:    one(func(p *Policy) *bool { return &p.ReadOnly }, parseBool),
	Tenant: toDecline, admit: admitTurningOn(func(p *Policy) *bool { return &p.ReadOnly }),
}, {
	Name: "mask", Arg: "PATH", List: true, SandboxOnly: true,
	Help: "a path or pattern in the project to hide, such as .env, *.pem or **/.env",
	set:  many(func(p *Policy) *[]string { return &p.Masks }, ParseMask),
}, {
	Name: "record", Arg: "DIR",
	Help: "a new directory for the signed record of the run",
	set:  onePath(func(p *Policy) *string { return &p.Record }),
}, {
	Name: "tool", Arg: "DIR", List: true, SandboxOnly: true,
	Help: "a toolchain directory, shown read-only at its host path",
	set: func(p *Policy, v value) error {
		p.Tools = append(p.Tools, v.abs(v.text))
		return nil
	},
}, {
	Name: "no-tools", SandboxOnly: true,
	Help: "do not show the programs on PATH that lie outside /usr, or the command's own installation",
	set:  one(func(p *Policy) *bool { return &p.NoTools }, parseBool),
}, {
	Name: "home-volume", Arg: "NAME", Default: "the project's own", SandboxOnly: true,
	Help: "a named home, which any project can use",
	set:  one(func(p *Policy) *string { return &p.HomeVolume }, ParseHomeName),
}, {
	Name: "ephemeral-home", SandboxOnly: true,
	Help: "use an empty home that ends with the run",
	set:  one(func(p *Policy) *bool { return &p.EphemeralHome }, parseBool),
}, {
	Name: "agents-dir", Arg: "DIR", Default: "~/.agents under sandbox, else none",
	Help: "the directory shown read-only at " + SandboxAgents,
	set:  onePath(func(p *Policy) *string { return &p.AgentsDir }),
}, {
	Name:   "no-agents",
	Help:   "show nothing at " + SandboxAgents,
	set:    one(func(p *Policy) *bool { return &p.NoAgents }, parseBool),
	Tenant: toDecline, admit: admitTurningOn(func(p *Policy) *bool { return &p.NoAgents }),
}, {
	Name: "agent", Arg: "NAME", Default: "the command's name under sandbox, else none",
	Help:   "whose defaults apply: pi, claude, codex, gemini, opencode, or an [agent.NAME] table",
	set:    one(func(p *Policy) *string { return &p.Agent }, parseAgentName),
	Tenant: "yes", admit: admitAny(func(p *Policy) *string { return &p.Agent }),
}, {
	Name: "login", Default: "yes, but not with temp or an ephemeral home", SandboxOnly: true,
	Help: "give the agent stand-ins for its stored login",
	set: one(func(p *Policy) **bool { return &p.Login }, func(s string) (*bool, error) {
		wanted, err := parseBool(s)
		return &wanted, err
	}),
}, {
	Name: "thinking", Arg: "LEVEL", Default: "xhigh",
	Help:   "pi's level, forced on every run: off, minimal, low, medium, high, xhigh or max; host forces none",
	set:    one(func(p *Policy) *string { return &p.Thinking }, parseThinking),
	Tenant: "yes", admit: admitAny(func(p *Policy) *string { return &p.Thinking }),
}, {
	Name:   "no-bridge",
	Help:   "do not bridge the agent's configuration",
	set:    one(func(p *Policy) *bool { return &p.NoBridge }, parseBool),
	Tenant: toDecline, admit: admitTurningOn(func(p *Policy) *bool { return &p.NoBridge }),
}, {
	Name:   "no-pi-config",
	Help:   "do not bridge pi's configuration, or force its level",
	set:    one(func(p *Policy) *bool { return &p.NoPiConfig }, parseBool),
	Tenant: toDecline, admit: admitTurningOn(func(p *Policy) *bool { return &p.NoPiConfig }),
}, {
	Name: "pi-dir", Arg: "DIR", Default: "~/.pi/agent under sandbox, else none",
	Help: "the directory that pi's configuration is bridged from",
	set:  onePath(func(p *Policy) *string { return &p.PiDir }),
}, {
	Name: "profile", Arg: "NAME",
	Help:   "a [profile.NAME] table of the host's configuration",
	set:    one(func(p *Policy) *string { return &p.Profile }, func(s string) (string, error) { return s, nil }),
	Tenant: "if the profile says selectable = true", admit: admitProfile,
}, {
	Name: "ceiling", Arg: "RULE", List: true, BundleOnly: true,
	Help: "a rule that the allow rules of annotations must stay within",
	set:  ruleOrPreset("ceiling"),
}, {
	Name: "uplink", Arg: "FROM", Default: "engine", BundleOnly: true,
	Help: "where the gate dials from when create makes a new network namespace: engine (that namespace) or host",
	set:  one(func(p *Policy) *bool { return &p.HostUplink }, parseUplink),
}, {
	Name: "mount", Arg: "SRC[:DST][:rw]", List: true, SandboxOnly: true,
	Help: "escape hatch: show a host path, read-only unless it says rw",
	set: func(p *Policy, v value) error {
		m, err := parseMount(v.text, v.abs)
		p.Mounts = append(p.Mounts, m)
		return err
	},
}, {
	Name: "device", Arg: "PATH[:DST]", List: true, SandboxOnly: true,
	Help: "escape hatch: a character device of the host's, such as a GPU, or a directory of them",
	set:  many(func(p *Policy) *[]Device { return &p.Devices }, parseDevice),
}, {
	Name: "no-gate",
	Help: "escape hatch: answer every lookup with real addresses, and judge connections by address alone",
	set:  one(func(p *Policy) *bool { return &p.NoGate }, parseBool),
}, {
	Name: "allow-unenforced",
	Help: "escape hatch: warn about a resource limit that cannot be enforced, and run anyway",
	set:  one(func(p *Policy) *bool { return &p.AllowUnenforced }, parseBool),
}, {
	Name: "insecure-keep-root",
	Help: "escape hatch: keep uid 0 with its file and uid capabilities, as a package manager needs",
	set:  one(func(p *Policy) *bool { return &p.KeepRoot }, parseBool),
}}

// errUnrelated marks an unknown name that resembles no key.
var errUnrelated = errors.New("unknown key")

// LookupKey finds a key by name, in any case and with _ for -. Its error
// offers the nearest key, written by spell.
func LookupKey(name string, spell func(Key) string) (Key, error) {
	name = canonical(name)
	names := make([]string, len(keys))
	for i, k := range keys {
		names[i] = k.Name
		if k.Name == name {
			return k, nil
		}
	}
	switch name {
	case presetKey:
		return Key{}, errors.New("a preset is defined in the [preset] table of the host's configuration\n" +
			"hint: to use one, allow it: allow @npm")
	case selectableKey, namespacesKey:
		return Key{}, errors.New(name + " belongs in a [profile.NAME] table of the host's configuration")
	}
	near, likely := Nearest(name, names)
	hint := spell(keys[slices.Index(names, near)])
	if !likely {
		return Key{}, fmt.Errorf("%w\nhint: the nearest is %s", errUnrelated, hint)
	}
	return Key{}, fmt.Errorf("unknown key\nhint: did you mean %s?", hint)
}

func canonical(name string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimSpace(name)), "_", "-")
}

func one[T any](field func(*Policy) *T, parse func(string) (T, error)) func(*Policy, value) error {
	return func(p *Policy, v value) (err error) {
		*field(p), err = parse(v.text)
		return err
	}
}

func onePath(field func(*Policy) *string) func(*Policy, value) error {
	return func(p *Policy, v value) error {
		// An unset variable in --agents-dir "$DIR" must not mean this directory.
		if v.text == "" {
			return errors.New("the path is empty\nhint: name a directory, or leave the key out")
		}
		*field(p) = v.abs(v.text)
		return nil
	}
}

func many[T any](field func(*Policy) *[]T, parse func(string) (T, error)) func(*Policy, value) error {
	return func(p *Policy, v value) error {
		item, err := parse(v.text)
		*field(p) = append(slices.Grow(*field(p), v.remaining), item)
		return err
	}
}

func parseNet(s string) (NetMode, error) {
	return parseChoice(s, NetDeny, NetAllow, NetNone, NetFull)
}

func parseThinking(s string) (string, error) {
	return parseChoice(s, "off", "minimal", "low", "medium", "high", "xhigh", "max", "host")
}

func parseUplink(s string) (host bool, err error) {
	from, err := parseChoice(s, "engine", "host")
	return from == "host", err
}
