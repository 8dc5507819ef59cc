package gate

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/netip"
	"os"
	"os/exec"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/proc/confine"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/reexec"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// config is what the gate process is told. It holds secrets, so it passes in memory only.
type config struct {
	// Name is the container's, for ps to show.
	Name      string
	Network   spec.Network
	HostAddrs []netip.Addr
	Log       string
	// ProxyCredentials are apart from Network, whose encoding leaves them out.
	ProxyCredentials string
	// Lease is the path of the lease, beside which the control socket goes.
	Lease string
	// Privileged says that the gate starts as the machine's root.
	Privileged bool
	Inspection inspection
	// ExpectsWatcher says that one has been announced.
	ExpectsWatcher bool
	// Restarts counts the gates before this one.
	Restarts int
}

// The gate's files.
const (
	fileNetns = iota
	fileLease
	fileEvents
	fileNames
	fileMonitor
	fileKeeper
)

// ready is all that a gate says on standard error if all went well.
const ready = "ready"

// boot starts a gate's process, which first enters some namespaces and then waits for its config.
func boot(name string, enter ...*os.File) (*reexec.Process, error) {
	var join []int
	for i := range enter {
		join = append(join, reexec.FirstFile+i)
	}
	report, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	p, err := reexec.Start(&exec.Cmd{
		Args: []string{"gate", "serve", name}, Env: []string{confine.JoinEnv(join...), confine.NoPrivilegesEnv},
		ExtraFiles: enter, Stderr: theirs,
	})
	if err != nil {
		report.Close()
		return nil, err
	}
	p.Report = report
	return p, nil
}

// canBootEarly reports whether the gate of a network needs to enter no namespace.
func canBootEarly(n spec.Network) bool { return n.Mode.Gated() && !n.Shared && os.Geteuid() == 0 }

// bootFor starts a gate's process in the namespaces from which it can fence netns.
func (c config) bootFor(netns *os.File) (*reexec.Process, error) {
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
	if c.Network.Shared {
		enter = append(enter, netns)
	}
	return boot(c.Name, enter...)
}

// questions are the monitor's ends of the sockets on which a gate asks about the host, and for secrets.
type questions struct{ host, keeper *os.File }

// answer answers them until the gate is gone.
func (q questions) answer(n spec.Network, k *keeper) {
	go answerGate(q.host, n)
	go k.serve(q.keeper)
}

// start gives a gate the namespace, and waits until the fence is up and the gate
// is confined. early is a process that has been booted for it, or nil.
func (c config) start(netns *os.File, m memory, early reexec.Early) (_ *reexec.Process, ours questions, err error) {
	alive, err := openLocked(c.Lease, byteGate, unix.F_WRLCK)
	if err != nil {
		return nil, ours, err
	}
	defer alive.Close()
	if early == nil {
		early = func() (*reexec.Process, error) { return c.bootFor(netns) }
	}
	p, err := early()
	if err != nil {
		return nil, ours, err
	}
	defer p.Report.Close()
	var theirs questions
	if ours.host, theirs.host, err = socketPair(); err == nil {
		ours.keeper, theirs.keeper, err = socketPair()
	}
	if err != nil {
		return nil, ours, errors.Join(err, p.Process.Kill())
	}
	defer theirs.host.Close()
	defer theirs.keeper.Close()
	files := []*os.File{
		fileNetns: netns, fileLease: alive, fileEvents: m.events, fileNames: m.names, fileMonitor: theirs.host,
		fileKeeper: theirs.keeper,
	}
	_ = reexec.Tell(p, c, files...) // the report says why it failed
	said, _ := io.ReadAll(p.Report) // a failed read is not "ready" either
	if string(said) == ready {
		return p, ours, nil
	}
	ours.host.Close()
	ours.keeper.Close()
	_ = p.Process.Kill() // it has most likely exited
	ended := p.Wait()
	reason := strings.TrimSpace(strings.ReplaceAll(string(said), "aisb-runtime: ", ""))
	return nil, ours, fmt.Errorf("the gate did not start: %s", cmp.Or(reason, fmt.Sprint(ended)))
}

// Configure returns the gate's configuration for a network, with the uplink's files opened.
func Configure(n spec.Network, hostAddrs []netip.Addr) (netgate.Config, error) {
	opened, err := openFiles(n)
	c := netgate.Config{
		Allow: n.Allow, Deny: n.Deny, HostPorts: n.HostPorts, HostAddrs: hostAddrs, Hostname: n.Hostname,
		ResolvConf: opened.ResolvConf, Hosts: opened.Hosts, ByAddress: n.NoGate, Synthetic: n.Synthetic,
	}
	if err == nil && n.Proxy.Address != "" {
		c.Upstream.NoProxy = n.Proxy.Except
		c.Upstream.Proxy, err = rule.ParseTarget(n.Proxy.Address)
	}
	return c, err
}

// openFiles opens the uplink's files. One that does not exist is left out.
func openFiles(n spec.Network) (h netgate.Host, err error) {
	open := func(path string) *os.File {
		f, openErr := os.Open(path)
		if !errors.Is(openErr, fs.ErrNotExist) {
			err = errors.Join(err, openErr)
		}
		return f
	}
	h.ResolvConf, h.Hosts = open(n.ResolvConf), open(n.Hosts)
	return h, err
}
