package spec

import (
	"net/netip"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
)

// Door is the way a container was asked for.
type Door string

// The three doors.
const (
	DoorSandbox Door = "sandbox" // a person, in a project directory
	DoorRun     Door = "run"     // a harness, with a bundle
	DoorEngine  Door = "create"  // an engine, calling create and start
)

// NetMode says how much of the network a container gets.
type NetMode string

// The network modes.
const (
	NetDeny  NetMode = "deny"  // the gate refuses and reports everything
	NetAllow NetMode = "allow" // the gate lets through what the rules admit
	NetNone  NetMode = "none"  // loopback only
	NetFull  NetMode = "full"  // no fence
)

// Gated reports whether the mode needs a gate.
func (m NetMode) Gated() bool { return m != NetNone && m != NetFull }

// Policy is what the caller asked for. Its zero value lets nothing out and
// takes the default limits.
type Policy struct {
	Net        NetMode     `json:"net,omitempty"`
	Allow      []rule.Rule `json:"allow,omitempty"`
	Deny       []rule.Rule `json:"deny,omitempty"`
	HostPorts  []uint16    `json:"hostPorts,omitempty"`
	Publish    []Published `json:"publish,omitempty"`
	Proxy      Proxy       `json:"proxy,omitzero"`
	NoGate     bool        `json:"noGate,omitempty"`
	HostUplink bool        `json:"hostUplink,omitempty"`
	// Synthetic is zero for the default.
	Synthetic netip.Prefix `json:"syntheticRange,omitzero"`
	// Ceiling bounds the rules of annotations. Nil is no ceiling; an empty
	// one admits no rule.
	Ceiling []rule.Rule `json:"ceiling,omitzero"`
	Profile string      `json:"profile,omitempty"`
	// ProjectTables has the PATH of each [project."PATH"] table that holds.
	ProjectTables []string `json:"projectTables,omitempty"`
	// Pod is the Kubernetes pod that the policy was resolved for, if any.
	Pod *Pod `json:"pod,omitempty"`
	// Presets says which of the rules above came from a preset.
	Presets []Preset `json:"presets,omitempty"`

	Secrets []rule.Secret `json:"secrets,omitempty"`
	// OwnSecrets are a tenant's. Their values are the container's own variables, never the host's.
	OwnSecrets []rule.Secret `json:"ownSecrets,omitempty"`
	// SecretValues holds the keys that an agent's defaults made secrets of.
	SecretValues map[string]string `json:"-"`
	CA           []string          `json:"ca,omitempty"`

	// Login is nil for the default. Logins are those that the agent's defaults have added,
	// and NewLogin names the one that the run is there to make.
	Login    *bool        `json:"login,omitempty"`
	Logins   []rule.Login `json:"-"`
	NewLogin string       `json:"-"`

	Limits          Limits `json:"limits"`
	AllowUnenforced bool   `json:"allowUnenforced,omitempty"`
	KeepRoot        bool   `json:"keepRoot,omitempty"`
	Fakeroot        bool   `json:"fakeroot,omitempty"`

	Env     []string `json:"env,omitempty"`
	Mounts  []Mount  `json:"mounts,omitempty"`
	Devices []Device `json:"devices,omitempty"`
	Tools   []string `json:"tools,omitempty"`
	NoTools bool     `json:"noTools,omitempty"`

	Project  string   `json:"project,omitempty"`
	Temp     bool     `json:"temp,omitempty"`
	From     string   `json:"from,omitempty"`
	Review   bool     `json:"review,omitempty"`
	NoUndo   bool     `json:"noUndo,omitempty"`
	Image    string   `json:"image,omitempty"`
	User     string   `json:"user,omitempty"`
	ReadOnly bool     `json:"readOnly,omitempty"`
	Masks    []string `json:"masks,omitempty"`
	Record   string   `json:"record,omitempty"`

	// An empty name or path below asks for the default.
	HomeVolume    string `json:"homeVolume,omitempty"`
	EphemeralHome bool   `json:"ephemeralHome,omitempty"`
	AgentsDir     string `json:"agentsDir,omitempty"`
	NoAgents      bool   `json:"noAgents,omitempty"`
	Agent         string `json:"agent,omitempty"`
	Thinking      string `json:"thinking,omitempty"`
	PiDir         string `json:"piDir,omitempty"`
	NoBridge      bool   `json:"noBridge,omitempty"`
	NoPiConfig    bool   `json:"noPiConfig,omitempty"`
	// Agents are those that the host's configuration defines.
	Agents map[string]Agent `json:"-"`
}

// Mode returns the network mode, inferring it where none was stated.
func (p Policy) Mode() NetMode {
	switch {
	case p.Net != "":
		return p.Net
	case len(p.Allow) > 0 || len(p.HostPorts) > 0:
		return NetAllow
	}
	return NetDeny
}

// Limits bounds a container's resources. In a [Policy] zero asks for the
// default; in a [Plan] it means that nothing is enforced.
type Limits struct {
	Memory  Size     `json:"memory,omitempty"`
	CPUs    float64  `json:"cpus,omitempty"`
	Pids    int64    `json:"pids,omitempty"`
	TmpSize Size     `json:"tmpSize,omitempty"`
	Timeout Duration `json:"timeout,omitempty"`
	Disk    Size     `json:"disk,omitempty"`
	// DiskInMemory says, in a [Plan], that Disk is a tmpfs and is part of Memory.
	DiskInMemory bool `json:"diskInMemory,omitempty"`
}

// Mount is one value of the mount key.
type Mount struct {
	Source      string `json:"source"`
	Destination string `json:"destination"`
	Writable    bool   `json:"writable,omitempty"`
}

// Host holds what the caller found out about the machine.
type Host struct {
	// User is the caller, and Home the directory that ~ stands for.
	User User
	Home string
	// Privileged says that the caller is the machine's root.
	Privileged bool
	// Memory and CPUs are the size of the machine.
	Memory Size
	CPUs   int
	// Addrs are the host's own addresses.
	Addrs []netip.Addr
	// Cgroup says which limits this container can be held to.
	Cgroup Cgroup
	// Joined lists the namespaces that the spec names by path and that turn
	// out to be the host's.
	Joined []specs.LinuxNamespaceType
	// EngineSockets lists the engines' sockets that the spec's mounts show.
	EngineSockets []string
	// ResolvConf is the path of a file that names the gate's resolver.
	ResolvConf string
	// NoResolvConf says that the root file system has none to mount it over.
	NoResolvConf bool
	// RunsCatatonit says that the spec's program is a copy of the host's catatonit.
	RunsCatatonit bool
}

// User is a uid and a gid.
type User struct{ UID, GID uint32 }

// Cgroup says which controllers are usable.
type Cgroup struct {
	Memory, CPU, Pids bool
	// Swap is whether swap can be limited, and HasSwap whether there is any.
	Swap, HasSwap bool
	// Advice tells the user how to get the controllers that are missing.
	Advice string
}
