// Package gate gives each network namespace one fence and one gate process,
// for as long as a container uses it.
package gate

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/proc/reexec"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/fence"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// Member is a created container that needs its network fenced.
type Member struct {
	ID  string
	Pid int
	// Lease is the file that stands for the namespace: see [LeasePath].
	Lease   string
	Network spec.Network
	// Inherit says that the container asked for nothing, and so takes the
	// policy of a namespace that already has one.
	Inherit bool
	// Joined says that the namespace is older than the container.
	Joined    bool
	HostAddrs []netip.Addr
	// Log is where the container's user will look for the gate's log.
	Log string
	// Early, if set, is the gate that [Start] has started for it.
	Early reexec.Early
}

// Admission is a container's place in a fenced namespace.
type Admission struct {
	// Lease keeps the gate running until it is closed.
	Lease *os.File
	// Network is the policy in force, and Inherited says that it is not the one asked for.
	Network   spec.Network
	Inherited bool
	// Gate is the gate's process, if this container started it.
	Gate *exec.Cmd
}

// terms is the content of a lease file.
type terms struct {
	Version int          `json:"version"`
	Network spec.Network `json:"network"`
	Log     string       `json:"log"`
}

// LeasePath returns the file in dir that stands for the namespace at netns.
func LeasePath(dir, netns string) (string, error) {
	var st unix.Stat_t
	if err := unix.Stat(netns, &st); err != nil {
		return "", &os.PathError{Op: "stat", Path: netns, Err: err}
	}
	return filepath.Join(dir, "net-"+strconv.FormatUint(st.Ino, 10)), nil
}

// NetnsOf returns the path of a process's network namespace.
func NetnsOf(pid int) string { return "/proc/" + strconv.Itoa(pid) + "/ns/net" }

// Admit fences m's namespace, or checks m against the fence that is there. The
// caller must hold a lock that keeps others from the same lease.
func Admit(m Member) (*Admission, error) {
	// Taking the lease first keeps a gate that is there from leaving meanwhile.
	lease, err := openLocked(m.Lease, byteMembers, unix.F_RDLCK)
	if errors.Is(err, fs.ErrNotExist) {
		return m.found()
	}
	if err != nil {
		return nil, err
	}
	occupied, err := heldByOthers(lease, byteMembers, unix.F_RDLCK)
	if err == nil && occupied {
		var n spec.Network
		if n, err = m.join(lease); err == nil {
			return &Admission{Lease: lease, Network: n, Inherited: n.String() != m.Network.String()}, nil
		}
	}
	if lease.Close(); err != nil {
		return nil, err
	}
	return m.found()
}

// found makes m the first container of its namespace.
func (m Member) found() (_ *Admission, err error) {
	if m.Joined {
		if pid := otherContainer(NetnsOf(m.Pid), m.Pid); pid != 0 {
			return nil, fmt.Errorf("joining a network namespace where another runtime's container runs (process %d) is refused: it would be a way around the gate\n"+
				"hint: run every container of the pod, or the one named by --network container:, under this runtime", pid)
		}
	}
	if err := files.WriteJSON(m.Lease, terms{1, m.Network, m.Log}); err != nil {
		return nil, err
	}
	a := &Admission{Network: m.Network}
	if a.Lease, err = openLocked(m.Lease, byteMembers, unix.F_RDLCK); err != nil {
		return nil, err
	}
	if m.Network.Mode.Gated() || m.Network.Mode == spec.NetNone && m.Network.Shared {
		a.Gate, err = m.startGate()
	}
	if err != nil {
		a.Lease.Close()
		return nil, err
	}
	return a, nil
}

func (m Member) join(lease *os.File) (spec.Network, error) {
	var t terms
	if err := json.NewDecoder(lease).Decode(&t); err != nil {
		return t.Network, fmt.Errorf("read %s: %w", lease.Name(), err)
	}
	inherits := m.Inherit && t.Network.Mode != spec.NetFull
	if !inherits && m.Network.String() != t.Network.String() {
		return t.Network, fmt.Errorf("the first container of this network namespace fixed its policy (%s), and this one asks for another (%s)\n"+
			"hint: give every container of the pod the same policy", t.Network, m.Network)
	}
	if !t.Network.Mode.Gated() {
		return t.Network, nil
	}
	if alive, err := heldByOthers(lease, byteGate, unix.F_WRLCK); err != nil || !alive {
		return t.Network, errors.Join(errors.New("the gate of this network namespace has died\nhint: restart the whole pod"), err)
	}
	// A link, so that the log lasts as long as any member's history does.
	if t.Log != m.Log {
		os.Remove(m.Log)
		if err := os.Link(t.Log, m.Log); err != nil {
			return t.Network, os.Symlink(t.Log, m.Log)
		}
	}
	return t.Network, nil
}

// Release cleans up after a container that has given up its lease. If it was
// the last, Release waits for the gate, and takes the fence out of a namespace
// that lives on at netns. It can be repeated, under the same lock as Admit.
func Release(path, netns string) (last bool, err error) {
	lease, err := os.OpenFile(path, os.O_RDWR, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return true, nil
	}
	if err != nil {
		return false, err
	}
	defer lease.Close()
	if occupied, err := heldByOthers(lease, byteMembers, unix.F_RDLCK); err != nil || occupied {
		return false, err
	}
	if err := lockByte(lease, byteGate, unix.F_WRLCK); err != nil {
		return false, err
	}
	// A container whose monitor was killed has no lease, and must stay fenced.
	if now, _ := LeasePath(filepath.Dir(path), netns); now == path && os.Geteuid() == 0 && otherContainer(netns, 0) == 0 {
		if ns, err := os.Open(netns); err == nil {
			defer ns.Close()
			if err := fence.Lower(ns); err != nil {
				return true, err
			}
		}
	}
	_ = os.Remove(controlPath(path))     // only a namespace with a gate has one
	_ = os.Remove(certificatePath(path)) // and only one that inspects
	return true, os.RemoveAll(path)      // the monitor and the caller may both be here
}

// otherContainer returns a process in netns that belongs to a container other
// than own's, or 0. The engine's helpers that enter it keep the host's root.
func otherContainer(netns string, own int) int {
	entries, _ := os.ReadDir("/proc") // the runtime has not come this far without /proc
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || pid == own || !files.Same(NetnsOf(pid), netns) {
			continue
		}
		proc := "/proc/" + entry.Name()
		if !files.Same(proc+"/ns/mnt", "/proc/self/ns/mnt") && !files.Same(proc+"/root", "/") && files.Exists(proc+"/root") {
			return pid
		}
	}
	return 0
}
