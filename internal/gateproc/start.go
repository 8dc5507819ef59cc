package gateproc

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

	"github.com/aisb-runtime/aisb-runtime/internal/confine"
	"github.com/aisb-runtime/aisb-runtime/internal/helper"
	"github.com/aisb-runtime/aisb-runtime/internal/host"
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

// The gate's extra files.
const (
	fileNetns = iota
	fileLease
)

// ready is all that a gate says on standard error if all went well.
const ready = "ready"

// startGate starts the gate, and waits until the fence is up and it is confined.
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
	cmd := &exec.Cmd{Args: []string{"gate", "serve", m.ID}, ExtraFiles: []*os.File{fileNetns: netns, fileLease: alive}}

	var join []int
	enter := func(ns *os.File) {
		join = append(join, helper.FirstFile+len(cmd.ExtraFiles))
		cmd.ExtraFiles = append(cmd.ExtraFiles, ns)
	}
	if os.Geteuid() != 0 {
		// An ordinary user has power over the namespace only from within its owner.
		fd, err := unix.IoctlRetInt(int(netns.Fd()), unix.NS_GET_USERNS)
		if err != nil {
			return nil, fmt.Errorf("find the owner of the network namespace: %w", err)
		}
		userns := os.NewFile(uintptr(fd), "userns")
		defer userns.Close()
		enter(userns)
	}
	if m.Network.Shared {
		enter(netns)
	}
	cmd.Env = []string{confine.Joining(join...), confine.Forgoing}

	report, err := cmd.StderrPipe()
	if err != nil {
		return nil, err
	}
	if err := helper.Start(cmd, config{m.Network, m.HostAddrs, m.Log, m.Network.Proxy.Credentials, m.Lease, filepath.Dir(m.Lease), host.Privileged(), inspection}); err != nil {
		return nil, err
	}
	said, _ := io.ReadAll(report) // a failed read is not "ready" either
	if string(said) != ready {
		_ = cmd.Process.Kill() // it has most likely exited
		if ended := cmd.Wait(); len(said) == 0 {
			said = fmt.Append(nil, ended)
		}
		return nil, fmt.Errorf("the gate did not start: %s", strings.TrimSpace(strings.ReplaceAll(string(said), "aisb-runtime: ", "")))
	}
	return cmd, nil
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
		ResolvConf: open(n.ResolvConf), Hosts: open(n.Hosts), ByAddress: n.NoGate,
	}
	if n.Proxy.Address != "" {
		proxy, err := rule.ParseTarget(n.Proxy.Address)
		c.Upstream, errs = netgate.Upstream{Proxy: proxy, NoProxy: n.Proxy.Except}, errors.Join(errs, err)
	}
	return c, errs
}
