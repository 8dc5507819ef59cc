package spec

import (
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// Template returns a spec to start a bundle from. It runs as root and as an
// ordinary user alike. Its capabilities are those that insecure-keep-root keeps;
// otherwise [Harden] drops them.
func Template() *specs.Spec {
	const path = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	return &specs.Spec{
		Version:  specs.Version,
		Root:     &specs.Root{Path: "rootfs", Readonly: true},
		Hostname: SandboxHostname,
		Process: &specs.Process{
			Terminal:        true,
			Args:            []string{"sh"},
			Env:             []string{path, "TERM=xterm"},
			Cwd:             "/",
			NoNewPrivileges: true,
			Capabilities:    granting(rootCapabilities),
		},
		Mounts: []specs.Mount{
			kernelFS("proc", "/proc", "nodev"),
			kernelFS("sysfs", "/sys", "nodev", "ro"),
			kernelFS("tmpfs", "/dev", "mode=755", "size=64k"),
			tmpfs("/tmp", "mode=1777"),
			kernelFS("devpts", "/dev/pts", "newinstance", "ptmxmode=0666", "mode=0620", "gid=5"),
			kernelFS("mqueue", "/dev/mqueue", "nodev"),
			tmpfs("/dev/shm", "mode=1777"),
			kernelFS("cgroup", "/sys/fs/cgroup", "nodev", "ro"),
		},
		Linux: &specs.Linux{
			Namespaces: []specs.LinuxNamespace{
				{Type: specs.MountNamespace},
				{Type: specs.PIDNamespace},
				{Type: specs.IPCNamespace},
				{Type: specs.UTSNamespace},
				{Type: specs.NetworkNamespace},
				{Type: specs.CgroupNamespace},
			},
			// Harden adds these to any spec. They are here for other runtimes.
			MaskedPaths:   slices.Clone(maskedPaths),
			ReadonlyPaths: slices.Clone(readonlyPaths),
		},
	}
}

// TemplateFor is [Template] with a user namespace in which root is the given user.
func TemplateFor(user User) *specs.Spec {
	s := Template()
	mapRoot(s, user)
	return s
}

// mapRoot gives s a user namespace whose only user and group, 0, are user's.
func mapRoot(s *specs.Spec, user User) {
	s.Linux.Namespaces = append(s.Linux.Namespaces, specs.LinuxNamespace{Type: specs.UserNamespace})
	s.Linux.UIDMappings, s.Linux.GIDMappings = mapOne(0, user.UID), mapOne(0, user.GID)
	for i, m := range s.Mounts {
		if m.Type == "devpts" { // the tty group is not mapped
			s.Mounts[i].Options = slices.DeleteFunc(m.Options, func(o string) bool {
				return strings.HasPrefix(o, "gid=")
			})
		}
	}
}

func mapOne(inside, outside uint32) []specs.LinuxIDMapping {
	return []specs.LinuxIDMapping{{ContainerID: inside, HostID: outside, Size: 1}}
}

func kernelFS(kind, destination string, options ...string) specs.Mount {
	options = append([]string{"nosuid", "noexec"}, options...)
	return specs.Mount{Type: kind, Source: kind, Destination: destination, Options: options}
}

func tmpfs(destination, mode string) specs.Mount {
	options := []string{"nosuid", "nodev", mode}
	return specs.Mount{Type: "tmpfs", Source: "tmpfs", Destination: destination, Options: options}
}
