package gate

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/confine"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/reexec"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// config is what the gate process is told.
type config struct {
	Network   spec.Network
	HostAddrs []netip.Addr
	Log       string
	// ProxyCredentials are apart from Network, whose encoding leaves them out.
	ProxyCredentials string
	// Lease is the path of the lease, beside which the control socket goes.
	Lease string
	// Scratch is a directory in which the gate may make its empty root.
	Scratch string
	// Privileged says that the gate starts as the machine's root.
	Privileged bool
	Inspection inspection
}

// The gate's files.
const (
	fileNetns = iota
	fileLease
)

// ready is all that a gate says on standard error if all went well.
const ready = "ready"

// Start starts a gate that first enters some namespaces. One that needs none can
// be started before its container is.
func Start(id string, enter ...*os.File) (*reexec.Process, error) {
	var join []int
	for i := range enter {
		join = append(join, reexec.FirstFile+i)
	}
	report, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	p, err := reexec.Start(&exec.Cmd{Args: []string{"gate", "serve", id}, ExtraFiles: enter, Stderr: theirs, Env: []string{confine.Joining(join...), confine.Forgoing}})
	if err != nil {
		report.Close()
		return nil, err
	}
	p.Report = report
	return p, nil
}

// CanStartEarly reports whether the gate of a network needs to enter no namespace.
func CanStartEarly(n spec.Network) bool { return n.Mode.Gated() && !n.Shared && os.Geteuid() == 0 }

func (m Member) process(netns *os.File) (*reexec.Process, error) {
	if m.Early != nil {
		return m.Early()
	}
	var enter []*os.File
	if os.Geteuid() != 0 {
		// An ordinary user has power over the namespace only from within its owner.
		fd, err := unix.IoctlRetInt(int(netns.Fd()), unix.NS_GET_USERNS)
		if err != nil {
			return nil, fmt.Errorf("find the owner of the network namespace: %w", err)
		}
		enter = append(enter, os.NewFile(uintptr(fd), "userns"))
		defer enter[0].Close()
	}
	if m.Network.Shared {
		enter = append(enter, netns)
	}
	return Start(m.ID, enter...)
}

// startGate gives a gate the namespace, and waits until the fence is up and it is confined.
func (m Member) startGate() (*exec.Cmd, error) {
	inspection, err := prepareInspection(m.Network)
	if err != nil {
		return nil, err
	}
	netns, err := os.Open(NetnsOf(m.Pid))
	if err != nil {
		return nil, err
	}
	defer netns.Close()
	alive, err := openLocked(m.Lease, byteGate, unix.F_WRLCK)
	if err != nil {
		return nil, err
	}
	defer alive.Close()
	p, err := m.process(netns)
	if err != nil {
		return nil, err
	}
	defer p.Report.Close()
	job := config{m.Network, m.HostAddrs, m.Log, m.Network.Proxy.Credentials, m.Lease, filepath.Dir(m.Lease), host.Privileged(), inspection}
	_ = reexec.Tell(p, job, []*os.File{fileNetns: netns, fileLease: alive}...) // the report says why it failed
	said, _ := io.ReadAll(p.Report)                                            // a failed read is not "ready" either
	if string(said) != ready {
		_ = p.Process.Kill() // it has most likely exited
		if ended := p.Wait(); len(said) == 0 {
			said = fmt.Append(nil, ended)
		}
		return nil, fmt.Errorf("the gate did not start: %s", strings.TrimSpace(strings.ReplaceAll(string(said), "aisb-runtime: ", "")))
	}
	return p.Cmd, nil
}

// Configure returns the gate's configuration for a network, with the uplink's
// files opened. One that does not exist is left out.
func Configure(n spec.Network, hostAddrs []netip.Addr) (netgate.Config, error) {
	var errs error
	open := func(path string) *os.File {
		f, err := os.Open(path)
		if !errors.Is(err, fs.ErrNotExist) {
			errs = errors.Join(errs, err)
		}
		return f
	}
	c := netgate.Config{
		Allow: n.Allow, Deny: n.Deny, HostPorts: n.HostPorts, HostAddrs: hostAddrs,
		ResolvConf: open(n.ResolvConf), Hosts: open(n.Hosts), ByAddress: n.NoGate, Synthetic: n.Synthetic,
	}
	if n.Proxy.Address != "" {
		proxy, err := rule.ParseTarget(n.Proxy.Address)
		c.Upstream, errs = netgate.Upstream{Proxy: proxy, NoProxy: n.Proxy.Except}, errors.Join(errs, err)
	}
	return c, errs
}
