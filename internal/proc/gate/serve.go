package gate

import (
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/proc/confine"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/reexec"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/fence"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/gatelog"
)

// Serve is the gate process. It returns when its last container has ended.
func Serve() error {
	c, files, err := reexec.Receive[config]()
	if err != nil {
		return err
	}
	netns := files[fileNetns]
	if !c.Network.Mode.Gated() {
		if err := fence.Seal(netns); err != nil {
			return err
		}
		return reportReady()
	}
	s := server{memory: memory{events: files[fileEvents], names: files[fileNames]}}
	if err := s.open(c, netns, files[fileKeeper]); err != nil {
		return err
	}
	netns.Close()
	if err := s.followHost(files[fileMonitor]); err != nil {
		return err
	}
	var keep confine.Capabilities
	if c.Network.Shared {
		s.config.Mark, keep = fence.GateMark, 1<<unix.CAP_NET_RAW // to set the mark
	}
	if err := confineSelf(c, keep); err != nil {
		return err
	}
	if err := checkMark(s.config.Mark); err != nil {
		return err
	}
	// An earlier gate may have been taken over, so what it wrote is read only once we are confined.
	if err := s.memory.restore(&s.config); err != nil {
		return err
	}
	if c.Restarts > 0 {
		logRestart(s.config.Log, c.Restarts)
	}
	if err := reportReady(); err != nil {
		return err
	}
	return s.serve(files[fileLease], c.ExpectsWatcher)
}

// server is all that a gate must open before it is confined.
type server struct {
	config    netgate.Config
	sockets   *fence.Sockets
	published publication
	control   *net.UnixListener
	memory    memory
}

func (s *server) open(c config, netns, keeper *os.File) (err error) {
	n := c.Network
	if s.config, err = Configure(n, c.HostAddrs); err != nil {
		return err
	}
	s.config.Upstream.Credentials = c.ProxyCredentials
	if s.config.Log, err = os.OpenFile(c.Log, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600); err != nil {
		return err
	}
	if s.config.Inspector, err = c.Inspection.inspector(n, keeper); err != nil {
		return err
	}
	options := fence.Options{Shared: n.Shared, HostPorts: n.HostPorts, LoopbackDNS: n.LoopbackDNS, Taps: true}
	if s.sockets, err = fence.Raise(netns, options); err != nil {
		return err
	}
	if s.published, err = publish(n.Publish, netns); err != nil {
		return err
	}
	s.control, err = listenControl(c.Lease)
	return err
}

func (s *server) followHost(monitor *os.File) error {
	conn, err := unixConn(monitor)
	f := &hostFollower{
		monitor: conn, fresh: time.Now().Add(time.Second),
		known: netgate.Host{Addrs: s.config.HostAddrs, ResolvConf: s.config.ResolvConf, Hosts: s.config.Hosts},
	}
	s.config.Refresh = f.refresh
	return err
}

func (s *server) serve(lease *os.File, expectsWatcher bool) error {
	done := make(chan error, 2)
	g := netgate.New(s.config)
	c := &control{gate: g, inspector: s.config.Inspector, memory: s.memory}
	if expectsWatcher {
		c.arrived = expectWatcher(g)
	}
	go c.serve(s.control)
	s.published.serve(g, done)
	go func() { done <- g.Serve(s.sockets) }()
	go func() { done <- lockByte(lease, byteMembers, unix.F_WRLCK) }()
	err := <-done
	if err == nil {
		err = s.drain(g, lease)
	}
	if g.Flush() != nil {
		return errors.Join(err, s.memory.add(event{LogLost: true}))
	}
	return err
}

func (s *server) drain(g *netgate.Gate, lease *os.File) error {
	hurry := func() bool {
		isHeld, _ := heldByOthers(lease, byteHurry, unix.F_RDLCK) // then nobody is known to be in one
		return isHeld
	}
	if g.Drain(hurry) == 0 {
		return nil
	}
	return s.memory.add(event{Undelivered: true})
}

func logRestart(log *os.File, restarts int) {
	e := gatelog.New(gatelog.Restart, "", 0)
	e.Verdict = gatelog.Allow
	e.Reason = fmt.Sprintf("the gate died, and this is restart %d of at most %d", restarts, maxRestarts)
	_ = gatelog.NewWriter(log).Write(e) // a full disk must not take the network away
}

// reportReady ends the report that start reads, by putting the null device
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
