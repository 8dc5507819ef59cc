package gate

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/proc/confine"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/reexec"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/fence"
)

// ErrLogLost says that the gate did its work but could not log all of it. Its
// process then exits with StatusLogLost, having no other way to tell.
var ErrLogLost = errors.New("the log is incomplete")

// StatusLogLost goes with ErrLogLost.
const StatusLogLost = 3

// Serve is the gate process. It returns when its last container has ended.
func Serve() error {
	c, files, err := reexec.Begin[config]()
	if err != nil {
		return err
	}
	netns, lease := files[fileNetns], files[fileLease]
	if !c.Network.Mode.Gated() {
		if err := fence.Seal(netns); err != nil {
			return err
		}
		return reportReady()
	}

	gate, err := Configure(c.Network, c.HostAddrs)
	if err != nil {
		return err
	}
	if gate.Log, err = os.OpenFile(c.Log, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600); err != nil {
		return err
	}
	if gate.Inspector, err = c.Inspection.inspector(c.Network, c.Lease); err != nil {
		return err
	}
	sockets, err := fence.Raise(netns, fence.Options{
		Shared: c.Network.Shared, HostPorts: c.Network.HostPorts, LoopbackDNS: c.Network.LoopbackDNS, Taps: true,
	})
	if err != nil {
		return err
	}
	published, err := publish(c.Network.Publish, netns)
	if err != nil {
		return err
	}
	control, err := listenControl(c.Lease)
	if err != nil {
		return err
	}
	gate.Upstream.Credentials = c.ProxyCredentials
	netns.Close()
	var keep confine.Capabilities
	if c.Network.Shared {
		gate.Mark, keep = fence.GateMark, 1<<unix.CAP_NET_RAW // to set the mark
	}
	if err := errors.Join(shed(c, keep), checkMark(gate.Mark)); err != nil {
		return err
	}
	if err := reportReady(); err != nil {
		return err
	}

	done := make(chan error, 2)
	g := netgate.New(gate)
	go serveControl(control, g)
	published.serve(g, done)
	go func() { done <- g.Serve(sockets) }()
	go func() { done <- lockByte(lease, byteMembers, unix.F_WRLCK) }()
	if err = <-done; g.Flush() != nil && err == nil {
		return ErrLogLost
	}
	return err
}

// reportReady ends the report that startGate reads, by putting the null device
// of standard output in its place.
func reportReady() error {
	if _, err := os.Stderr.WriteString(ready); err != nil {
		return err
	}
	return unix.Dup3(unix.Stdout, unix.Stderr, 0)
}

// checkMark fails the start where every dial would fail later.
func checkMark(mark uint32) error {
	if mark == 0 {
		return nil
	}
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("socket", err)
	}
	defer unix.Close(fd)
	if err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_MARK, int(mark)); err != nil {
		return fmt.Errorf("mark the gate's sockets: %w\nhint: running under an engine needs Linux 5.17 or newer", err)
	}
	return nil
}
