package gate

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/fence"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// leaseInfo is the content of a lease file: what the first container of the namespace fixed.
type leaseInfo struct {
	Version int          `json:"version"`
	Network spec.Network `json:"network"`
	Log     string       `json:"log"`
}

func netnsOf(pid int) string { return "/proc/" + strconv.Itoa(pid) + "/ns/net" }

// openOccupied takes a place in a lease that other containers hold. It returns no file if there are no others.
func openOccupied(path string) (lease *os.File, err error) {
	// Taking the place first keeps a gate that is there from leaving meanwhile.
	lease, err = openLocked(path, byteMembers, unix.F_RDLCK)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	occupied, err := heldByOthers(lease, byteMembers, unix.F_RDLCK)
	if err != nil || !occupied {
		lease.Close()
		return nil, err
	}
	return lease, nil
}

// inForce returns the state of the namespace at netns, if containers of a state directory are in it.
func inForce(root, netns string) (state netnsState, occupied bool) {
	path, err := leasePath(filepath.Join(root, sharedName), netns)
	if err != nil {
		return state, false // creating the container reports a bad path
	}
	lease, err := os.Open(path)
	if err != nil {
		return state, false
	}
	defer lease.Close()
	if held, _ := heldByOthers(lease, byteMembers, unix.F_RDLCK); !held {
		return state, false
	}
	info, err := files.ReadJSON[leaseInfo](path)
	if err == nil {
		state, err = readState(path, info)
	}
	return state, err == nil
}

// leave cleans up after a container that has given up its place in a lease. If it
// was the last, leave waits for the gate, and takes the fence out of a namespace
// that lives on at netns. It can be repeated.
func leave(path, netns string) error {
	lease, err := os.OpenFile(path, os.O_RDWR, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer lease.Close()
	if occupied, err := heldByOthers(lease, byteMembers, unix.F_RDLCK); err != nil || occupied {
		return err
	}
	if err := lockByte(lease, byteGate, unix.F_WRLCK); err != nil {
		return err
	}
	// A container whose monitor was killed has no lease, and must stay fenced.
	now, _ := leasePath(filepath.Dir(path), netns)
	if now == path && os.Geteuid() == 0 && otherContainer(netns, 0) == 0 {
		if err := lower(path, netns); err != nil {
			return err
		}
	}
	_ = os.Remove(controlPath(path))     // only a namespace with a gate has one
	_ = os.Remove(certificatePath(path)) // and only one that inspects
	_ = os.Remove(statePath(path))       // and only one that is shared
	return os.RemoveAll(path)
}

func lower(lease, netns string) error {
	ns, err := os.Open(netns)
	if err != nil {
		return nil // the engine has removed it, and the fence with it
	}
	defer ns.Close()
	if IsCut(lease) {
		if err := fence.Mend(ns); err != nil {
			return err
		}
	}
	return fence.Lower(ns)
}

// otherContainer returns a process in netns that belongs to a container other
// than own's, or 0. The engine's helpers that enter it keep the host's root.
func otherContainer(netns string, own int) int {
	entries, _ := os.ReadDir("/proc") // the runtime has not come this far without /proc
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || pid == own || !files.Same(netnsOf(pid), netns) {
			continue
		}
		mounts, root := "/proc/"+entry.Name()+"/ns/mnt", "/proc/"+entry.Name()+"/root"
		if !files.Same(mounts, "/proc/self/ns/mnt") && !files.Same(root, "/") && files.Exists(root) {
			return pid
		}
	}
	return 0
}
