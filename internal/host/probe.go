// Package host finds out what the pure code in pkg/spec must be told about
// this machine.
package host

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	securejoin "github.com/cyphar/filepath-securejoin"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// Probe returns the facts that hold for every container.
func Probe() (spec.Host, error) {
	var info unix.Sysinfo_t
	if err := unix.Sysinfo(&info); err != nil {
		return spec.Host{}, os.NewSyscallError("sysinfo", err)
	}
	h := spec.Host{
		User:       spec.User{UID: uint32(os.Geteuid()), GID: uint32(os.Getegid())},
		Home:       Home(),
		Privileged: Privileged(),
		Memory:     spec.Size(info.Totalram) * spec.Size(info.Unit),
		CPUs:       runtime.NumCPU(),
		Cgroup:     spec.Cgroup{HasSwap: info.Totalswap > 0},
	}
	var err error
	h.Addrs, err = Addrs()
	return h, err
}

// Addrs returns the host's own addresses.
func Addrs() (own []netip.Addr, err error) {
	addrs, err := net.InterfaceAddrs()
	if err != nil {
		return nil, fmt.Errorf("list the host's addresses: %w", err)
	}
	for _, addr := range addrs {
		if prefix, err := netip.ParsePrefix(addr.String()); err == nil {
			own = append(own, prefix.Addr())
		}
	}
	return own, nil
}

var procNames = map[specs.LinuxNamespaceType]string{
	specs.MountNamespace: "mnt", specs.PIDNamespace: "pid", specs.IPCNamespace: "ipc",
	specs.UTSNamespace: "uts", specs.NetworkNamespace: "net",
}

// JoinedNamespaces returns those that s names by path and that are the host's:
// Docker passes --network host as a path like any other.
func JoinedNamespaces(s *specs.Spec) (joined []specs.LinuxNamespaceType) {
	if s.Linux == nil {
		return nil
	}
	for _, ns := range s.Linux.Namespaces {
		name, known := procNames[ns.Type]
		if known && ns.Path != "" &&
			(files.Same(ns.Path, "/proc/self/ns/"+name) || files.Same(ns.Path, "/proc/1/ns/"+name)) {
			joined = append(joined, ns.Type)
		}
	}
	return joined
}

// engineSockets are where engines listen, below a runtime directory.
var engineSockets = []string{
	"docker.sock", "docker/containerd/containerd.sock", "podman/podman.sock", "containerd/containerd.sock",
	"k3s/containerd/containerd.sock", "crio/crio.sock", "cri-dockerd.sock", "buildkit/buildkitd.sock",
}

// EngineSockets returns the engines' sockets that the mounts of s show, alone
// or within a directory. Relative sources lie in bundle.
func EngineSockets(s *specs.Spec, bundle string) (shown []string) {
	var live []string
	for _, dir := range []string{"/run", os.Getenv("XDG_RUNTIME_DIR")} {
		for _, name := range engineSockets {
			if path := filepath.Join(dir, name); filepath.IsAbs(path) && files.Exists(path) {
				live = append(live, files.Real(path))
			}
		}
	}
	for _, m := range s.Mounts {
		if !spec.IsBind(m) {
			continue
		}
		source := files.Real(inBundle(bundle, m.Source))
		sameName := func(socket string) bool { return filepath.Base(socket) == filepath.Base(source) }
		if slices.ContainsFunc(engineSockets, sameName) {
			shown = append(shown, source)
		}
		for _, socket := range live {
			if files.Within(socket, source) {
				shown = append(shown, socket)
			}
		}
	}
	return shown
}

// LacksResolvConf reports whether the root file system of s has no /etc/resolv.conf.
func LacksResolvConf(s *specs.Spec, bundle string) bool {
	if s.Root == nil {
		return false
	}
	path, err := securejoin.SecureJoin(inBundle(bundle, s.Root.Path), "/etc/resolv.conf")
	return err == nil && !files.Exists(path)
}

func inBundle(bundle, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(bundle, path)
}
