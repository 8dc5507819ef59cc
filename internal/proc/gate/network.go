// Package gate gives each network namespace one fence and one gate process, for
// as long as a container uses it. Start at [Network].
package gate

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/reexec"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/fence"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// The files that are passed to the monitor. Only the first container of a namespace has more than the lease.
const (
	passedLease  = "gate lease"
	passedConfig = "gate config"
	passedPidfd  = "gate pidfd"
	passedNetns  = "gate netns"
	passedEvents = "gate events"
	passedNames  = "gate names"
	passedSocket = "gate socket"
	passedKeeper = "gate keeper"
)

// Network is the resource for a container's place in a fenced network namespace.
type Network struct {
	store.Base
	// Gated says that the namespace has a gate, and Shared that it is an engine's.
	Gated  bool `json:"gated,omitempty"`
	Shared bool `json:"shared,omitempty"`
	// Netns is the path of a namespace that is older than the container.
	Netns string `json:"netns,omitempty"`

	planned   spec.Network
	trust     trust
	hostAddrs []netip.Addr
	// joins says that the plan counts on other containers in the namespace.
	joins      bool
	membership Membership
	// seed is the namespace's [netnsState.Seed].
	seed string
	// restarts is for an engine, whose container may have run before. taken is what an operator took from it then.
	restarts bool
	taken    netgate.Change
	early    reexec.Early
	memory   memory
}

var errChanged = errors.New("the other containers of this network namespace changed meanwhile\n" +
	"hint: start this one again")

// Kind implements [store.Resource].
func (*Network) Kind() string { return "network" }

// Prepare makes the files that the container mounts.
func (n *Network) Prepare(_ context.Context, r *store.Run) (err error) {
	if canBootEarly(n.planned) {
		n.early = reexec.StartEarly(func() (*reexec.Process, error) { return boot(r.Name) })
	}
	if n.restarts && n.Gated && !n.joins {
		if n.taken, err = resume(r); err != nil {
			return fmt.Errorf("read what gate deny took from this container before: %w", err)
		}
	}
	if err := n.trust.create(); err != nil {
		return err
	}
	return writeReadable(ResolvConf(r), []byte("nameserver "+fence.Resolver.String()+"\n"))
}

// writeReadable writes in place, since the file may be mounted, and for all to read whatever the umask.
func writeReadable(path string, data []byte) error {
	if err := os.WriteFile(path, data, 0o644); err != nil {
		return err
	}
	return os.Chmod(path, 0o644)
}

// AttachEarly fences the container's namespace, or joins the fence that is there.
func (n *Network) AttachEarly(_ context.Context, r *store.Run, pid int) error {
	path := LeaseOf(r.StateDir())
	if n.Shared {
		lock, err := lockShared(r.Root)
		if err != nil {
			return err
		}
		defer lock.Close()
		if path, err = leasePath(lock.Name(), netnsOf(pid)); err != nil {
			return err
		}
		if err := os.Symlink(path, filepath.Join(r.StateDir(), leaseName)); err != nil {
			return err
		}
	}
	lease, err := openOccupied(path)
	switch {
	case err != nil:
	case lease != nil:
		r.Pass(passedLease, lease)
		err = n.join(r, lease, pid)
	case n.joins:
		err = errChanged
	default:
		err = n.fence(r, pid, path)
	}
	if err != nil || n.trust.ownFiles != nil {
		return err
	}
	return n.trust.fill(n.planned, path, pid)
}

// Attach fills in the roots of a container that may have some of its own, which can be read only now.
func (n *Network) Attach(_ context.Context, r *store.Run, pid int) error {
	if n.trust.ownFiles == nil {
		return nil
	}
	return n.trust.fill(n.planned, LeaseOf(r.StateDir()), pid)
}

// fence makes the container the first of its namespace, whose monitor keeps the gate running.
func (n *Network) fence(r *store.Run, pid int, path string) error {
	if n.Netns != "" {
		if other := otherContainer(netnsOf(pid), pid); other != 0 {
			return fmt.Errorf("joining a network namespace where another runtime's container runs (process %d) "+
				"is refused: it would be a way around the gate\n"+
				"hint: run every container of the pod, or the one named by --network container:, under this runtime",
				other)
		}
	}
	if err := files.WriteJSON(path, leaseInfo{1, n.planned, r.GateLog()}); err != nil {
		return err
	}
	if n.Shared {
		first := netnsState{Version: 1, Origin: n.membership.Origin, Seed: n.seed, Network: n.planned}
		first.Network.PodCA = n.planned.HasCA() // it stays, whatever becomes of the rules
		if err := first.save(path); err != nil {
			return err
		}
	}
	lease, err := openLocked(path, byteMembers, unix.F_RDLCK)
	if err != nil {
		return err
	}
	r.Pass(passedLease, lease)
	if err := lockByte(lease, byteKeeper, unix.F_WRLCK); err != nil {
		return err
	}
	if sealed := n.Shared && n.planned.Mode == spec.NetNone; !n.Gated && !sealed {
		return nil
	}
	if err := n.startGate(r, pid, path); err != nil || !n.Gated {
		return err
	}
	return handOver(path, ownSecrets(n.planned))
}

func (n *Network) startGate(r *store.Run, pid int, lease string) (err error) {
	c := config{
		Name: r.Name, Network: n.planned, HostAddrs: n.hostAddrs, Log: r.GateLog(),
		ProxyCredentials: n.planned.Proxy.Credentials, Lease: lease, Privileged: host.Privileged(),
		ExpectsWatcher: expectsWatcher(r),
	}
	rules := rulesOf(n.planned).With(n.taken)
	c.Network.Allow, c.Network.Deny, c.Network.PodCA = rules.Allow, rules.Deny, n.Shared && n.planned.HasCA()
	if c.Inspection, err = prepareInspection(n.planned, lease, r.StateDir()); err != nil {
		return err
	}
	if n.memory, err = newMemory(); err != nil {
		return err
	}
	netns, err := os.Open(netnsOf(pid))
	if err != nil {
		return err
	}
	r.Pass(passedNetns, netns)
	p, asked, err := c.start(netns, n.memory, n.early)
	if err != nil {
		return err
	}
	r.Pass(passedSocket, asked.host)
	r.Pass(passedKeeper, asked.keeper)
	pidfd, err := files.Pidfd(p.Process.Pid)
	if err != nil {
		return err
	}
	r.Pass(passedPidfd, pidfd)
	packed, err := reexec.Pack(c)
	if err != nil {
		return err
	}
	r.Pass(passedConfig, packed)
	r.Pass(passedNames, n.memory.names)
	return r.Share(passedEvents, n.memory.events)
}

// Release gives up the container's place. For the last container, it waits until the gate has written its log.
func (n *Network) Release(r *store.Run, o store.Outcome) error {
	n.early.Dismiss()
	r.Take(passedLease).Close()
	if !r.Exists() {
		return nil // its lease went with its directory
	}
	if o.TimedOut || o.Aborted {
		defer Hurry(r.StateDir()).Close()
	}
	if err := n.Leave(r.Root, LeaseOf(r.StateDir())); err != nil {
		return err
	}
	events, _ := n.memory.readEvents() // a process that lacks the file cannot tell
	if slices.ContainsFunc(events, func(e event) bool { return e.Undelivered }) {
		r.Warn("a connection was reset before its peer had taken all that the command sent\n" +
			"hint: if that matters, have the command wait for an answer before it exits")
	}
	if slices.ContainsFunc(events, func(e event) bool { return e.LogLost }) {
		r.Warn("the gate's log lacks its last decisions, which were enforced all the same: it could not be written\n" +
			"hint: make room in " + r.Dir)
	}
	return nil
}

// Leave cleans up a lease of a state directory, unless a container still holds it.
func (n *Network) Leave(root, lease string) error {
	if n.Shared {
		lock, err := lockShared(root)
		if err != nil {
			return err
		}
		defer lock.Close()
	}
	return leave(lease, n.Netns)
}
