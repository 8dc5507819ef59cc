package spec

import (
	"cmp"
	"slices"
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
	// User is whom the sandbox's processes run as on the host.
	User User
	// Binds are mounted parents first; of two at one path, the later wins.
	Binds []Bind
	// Hidden are paths inside that are covered with an empty one.
	Hidden []string

	Args, Env []string
	Dir       string
}

// Bind is a host path shown inside.
type Bind struct {
	Source, Destination string
	Writable            bool
	// Owner, if set, is the user whose files appear as the sandbox's own, and
	// who owns what the sandbox creates. Only root can mount this way.
	Owner *User
}

// Sandbox returns the spec for a layout. It still has to be hardened.
func Sandbox(l Layout, p Policy) *specs.Spec {
	s := TemplateFor(l.User)
	s.Root.Path, s.Hostname = l.Root, SandboxHostname
	s.Process = &specs.Process{Args: l.Args, Env: l.Env, Cwd: l.Dir}
	if !p.KeepRoot {
		s.Process.User = specs.User{UID: SandboxUID, GID: SandboxUID}
	}
	s.Linux.MaskedPaths = l.Hidden
	// On cgroup v1 this is a tmpfs that "ro" does not reach, and the sandbox's user owns it.
	s.Linux.ReadonlyPaths = []string{"/sys/fs/cgroup"}

	s.Mounts = append(s.Mounts, tmpfs("/var/tmp", "mode=1777"))
	if !slices.ContainsFunc(l.Binds, func(b Bind) bool { return b.Destination == SandboxHome }) {
		s.Mounts = append(s.Mounts, tmpfs(SandboxHome, "mode=700"))
	}
	for _, b := range l.Binds {
		s.Mounts = append(s.Mounts, b.mountFor(l.User))
	}
	slices.SortStableFunc(s.Mounts, func(a, b specs.Mount) int {
		return cmp.Compare(strings.Count(a.Destination, "/"), strings.Count(b.Destination, "/"))
	})
	return s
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
	if b.Owner != nil {
		m.UIDMappings, m.GIDMappings = mapOne(b.Owner.UID, sandbox.UID), mapOne(b.Owner.GID, sandbox.GID)
	}
	return m
}
