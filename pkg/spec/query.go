package spec

import (
	"path"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// Namespace returns the spec's entry for a kind of namespace.
func Namespace(s *specs.Spec, kind specs.LinuxNamespaceType) (specs.LinuxNamespace, bool) {
	for _, ns := range s.Linux.Namespaces {
		if ns.Type == kind {
			return ns, true
		}
	}
	return specs.LinuxNamespace{}, false
}

// IsBind reports whether a mount shows a path of the host.
func IsBind(m specs.Mount) bool {
	return m.Type == "bind" || slices.Contains(m.Options, "bind") || slices.Contains(m.Options, "rbind")
}

// IsWritable reports whether a mount's options leave it writable.
func IsWritable(m specs.Mount) bool {
	for _, option := range slices.Backward(m.Options) {
		switch option {
		case "ro", "rro":
			return false
		case "rw", "rrw":
			return true
		}
	}
	return true
}

func isAt(m specs.Mount, destination string) bool {
	return path.Join("/", m.Destination) == destination
}

// boundAt returns the host path that the spec shows at destination, if any.
func boundAt(s *specs.Spec, destination string) string {
	for _, m := range slices.Backward(s.Mounts) {
		if IsBind(m) && isAt(m, destination) {
			return m.Source
		}
	}
	return ""
}
