package spec

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// What a sandbox is like inside.
const (
	SandboxHome     = "/home/sandbox"
	SandboxHostname = "sandbox"
	SandboxUID      = 1000
)

// Layout is what a sandbox shows of the host, and what runs in it.
type Layout struct {
	// Root is a directory with the generated /etc.
	Root string
	// Etc, if set, is a directory whose files /etc has too, unless Root has others of those names.
	Etc string
	// User is whom the sandbox's processes run as on the host.
	User User
	// Subordinates, if set, is as First in [IDs]. RunAs is the command's user inside.
	Subordinates User
	RunAs        specs.User
	// ImageHome says that the command's home is one of the image's.
	ImageHome bool
	// Binds are mounted parents first; of two at one path, the later wins.
	Binds []Bind
	// Devices are mounted in /dev.
	Devices []DeviceNode
	// Hidden are paths inside that are covered with an empty one.
	Hidden []string

	Args, Env []string
	// Dir is the workspace. If InMemory is set, it is a tmpfs of that size.
	Dir      string
	InMemory Size
	// Cwd is where the command starts, if not in Dir.
	Cwd string
}

// IDs returns who the sandbox's users are on the host.
func (l Layout) IDs() IDs { return IDs{l.User, l.Subordinates} }

// HostUser returns who the command is on the host.
func (l Layout) HostUser() User { return l.IDs().Host(User{l.RunAs.UID, l.RunAs.GID}) }

// Bind is a host path shown inside.
type Bind struct {
	Source, Destination string
	Writable            bool
	// Owner, if set, is the user whose files appear as the sandbox's own, and
	// who owns what the sandbox creates. Only root can mount this way.
	Owner *User
	// Layer, if set, is a directory that takes every write in place of Source.
	// It holds the upper and work directories of an overlay.
	Layer string
	// Merged, if set, is where the host has mounted that overlay already.
	Merged string
}

// PrivateIDs is the first of the host's ids that root's sandboxes use.
// They lie in a range that neither distributions nor systemd hand out.
const PrivateIDs = 2_000_000_000

// layersDir is where the parts of overlays are mounted. It is hidden.
const layersDir = "/run/aisb/layers"

// etcLayer is where [Layout.Etc] is mounted, so that a sandbox of root's can reach it.
const etcLayer = "/run/aisb/etc"

// Sandbox returns the spec for a layout. It still has to be hardened.
func Sandbox(l Layout, p Policy) *specs.Spec {
	s := TemplateFor(l.User)
	s.Root.Path, s.Root.Readonly, s.Hostname = l.Root, p.Image == "", SandboxHostname
	s.Process = &specs.Process{Args: l.Args, Env: l.Env, Cwd: cmp.Or(l.Cwd, l.Dir), User: l.RunAs}
	s.Linux.MaskedPaths, s.Linux.RootfsPropagation = l.Hidden, "rprivate"
	// On cgroup v1 this is a tmpfs that "ro" does not reach, and the sandbox's user owns it.
	s.Linux.ReadonlyPaths = []string{"/sys/fs/cgroup"}

	if p.Image == "" {
		s.Mounts = append(s.Mounts, tmpfs("/var/tmp", "mode=1777"))
	} else {
		s.Mounts = slices.DeleteFunc(s.Mounts, func(m specs.Mount) bool { return m.Destination == "/tmp" })
	}
	if p.Image != "" && p.Net != NetFull { // an image's server may expect port 80
		s.Linux.Sysctl = map[string]string{lowPortsKey: "0"}
	}
	if !l.ImageHome && !slices.ContainsFunc(l.Binds, func(b Bind) bool { return b.Destination == SandboxHome }) {
		s.Mounts = append(s.Mounts, tmpfs(SandboxHome, "mode=700"))
	}
	if l.InMemory != 0 {
		workspace := tmpfs(l.Dir, "mode=755")
		workspace.Options = append(workspace.Options, "size="+l.InMemory.String())
		s.Mounts = append(s.Mounts, workspace)
	}
	if l.IDs().Many() {
		l.addUsers(s)
	}
	var parts []specs.Mount
	for _, b := range l.Binds {
		if b.Merged != "" {
			merged := Bind{Source: b.Merged, Destination: b.Destination, Writable: true}.mountFor(l.User)
			merged.Type = "overlay" // its options make it a bind
			s.Mounts = append(s.Mounts, merged)
			continue
		}
		if b.Layer == "" {
			s.Mounts = append(s.Mounts, b.mountFor(l.HostUser()))
			continue
		}
		at := path.Join(layersDir, strconv.Itoa(len(parts)))
		parts = append(parts,
			Bind{Source: b.Source, Destination: at + "/lower", Owner: b.Owner}.mountFor(l.User),
			Bind{Source: b.Layer, Destination: at + "/layer", Writable: true}.mount())
		s.Mounts = append(s.Mounts, overlay(b.Destination, l.Root+at))
	}
	if len(parts) > 0 {
		s.Linux.MaskedPaths = append(slices.Clip(l.Hidden), layersDir)
	}
	if l.Etc != "" {
		parts = append(parts, Bind{Source: l.Etc, Destination: etcLayer}.mountFor(l.User))
		s.Mounts = append(s.Mounts, union("/etc", l.Root+"/etc", l.Root+etcLayer))
	}
	addDevices(s, l.Devices)
	slices.SortStableFunc(s.Mounts, func(a, b specs.Mount) int {
		return cmp.Compare(strings.Count(a.Destination, "/"), strings.Count(b.Destination, "/"))
	})
	s.Mounts = append(parts, s.Mounts...)
	return s
}

// addUsers maps the other users. Each tmpfs would be uid 1000's, since that mounts it.
func (l Layout) addUsers(s *specs.Spec) {
	l.IDs().addSubordinates(s)
	for i, m := range s.Mounts {
		var owner User
		if m.Destination == SandboxHome {
			owner = UserOf(s.Process)
		}
		if m.Type == "tmpfs" {
			outer := l.IDs().Outer(owner)
			s.Mounts[i].Options = append(m.Options, fmt.Sprint("uid=", outer.UID), fmt.Sprint("gid=", outer.GID))
		}
	}
}

// overlay joins the parts that are mounted below dir. It is mounted in the
// sandbox's user namespace, hence userxattr. Without volatile, each run would end
// by syncing the whole of the host's file system.
func overlay(destination, dir string) specs.Mount {
	dir = escapeLayer(dir)
	return specs.Mount{Type: "overlay", Source: "overlay", Destination: destination, Options: []string{
		"nosuid", "nodev", "userxattr", "volatile", "index=off",
		"lowerdir=" + dir + "/lower", "upperdir=" + dir + "/layer/upper", "workdir=" + dir + "/layer/work",
	}}
}

// union shows two directories as one, read-only.
func union(destination, top, bottom string) specs.Mount {
	return specs.Mount{Type: "overlay", Source: "overlay", Destination: destination, Options: []string{
		"ro", "nosuid", "nodev", "lowerdir=" + escapeLayer(top) + ":" + escapeLayer(bottom),
	}}
}

func escapeLayer(dir string) string {
	return strings.NewReplacer(`\`, `\\`, ",", `\,`, ":", `\:`).Replace(dir)
}

func (b Bind) mount() specs.Mount {
	// The recursive options also cover what is mounted below the source, and
	// rprivate keeps out what the host mounts there later.
	options := []string{"rbind", "rprivate", "rnosuid", "rnodev"}
	if !b.Writable {
		options = append(options, "rro")
	}
	return specs.Mount{Type: "bind", Source: b.Source, Destination: b.Destination, Options: options}
}

func (b Bind) mountFor(sandbox User) specs.Mount {
	m := b.mount()
	// A sandbox's whole tree is private already.
	m.Options = slices.DeleteFunc(m.Options, func(o string) bool { return o == "rprivate" })
	if b.Owner != nil {
		m.UIDMappings, m.GIDMappings = mapOwner(b.Owner.UID, sandbox.UID), mapOwner(b.Owner.GID, sandbox.GID)
	}
	return m
}

// mapOwner maps one id to the sandbox's, and leaves the others as they are. Were they not mapped,
// even a file's owner could not write or remove it if it has another group.
func mapOwner(owner, sandbox uint32) []specs.LinuxIDMapping {
	mappings, end := mapOne(owner, sandbox), min(sandbox, PrivateIDs) // the sandbox's other users get no files there
	if below := min(owner, end); below > 0 {
		mappings = append(mappings, specs.LinuxIDMapping{Size: below})
	}
	if above := owner + 1; above < end {
		mappings = append(mappings, specs.LinuxIDMapping{ContainerID: above, HostID: above, Size: end - above})
	}
	return mappings
}
