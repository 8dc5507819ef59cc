// Package container takes a hardened plan through libcontainer, and keeps the
// state that later calls need. Start at [Store.Create].
//
// A container's directory holds:
//
//	aisb.json      the plan, and what is needed to clean up half-way through
//	libcontainer/  libcontainer's own state
//	monitor        a FIFO to the monitor
//	aisb.owner     locked by a foreground caller for as long as it lives
//	net            the lease of a network namespace that is not shared
//	resolv.conf    names the gate's resolver
//
// A lock on the directory orders the calls that change the container.
package container

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/monitor"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/review"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
)

const (
	stateName  = "aisb.json"
	innerName  = "libcontainer"
	ownerName  = "aisb.owner"
	resolvName = "resolv.conf"
	leaseName  = "net"
	// leasesName holds the leases of namespaces that containers may share.
	leasesName = ".net"
)

// ErrNotExist is worded as runc words it, because engines match on the text.
var ErrNotExist = errors.New("container does not exist")

// Store is a state directory, which other runtimes may use too.
type Store struct{ Root string }

func checkID(id string) error {
	odd := func(r rune) bool {
		return (r < '0' || r > '9') && (r|0x20 < 'a' || r|0x20 > 'z') && !strings.ContainsRune("_+-.", r)
	}
	if id == "" || id[0] == '.' || len(id) > 200 || strings.ContainsFunc(id, odd) {
		return fmt.Errorf("%q is not a valid container id\nhint: use up to 200 letters, digits and _+-. and do not start with a dot", id)
	}
	return nil
}

func (s Store) dir(id string) string { return filepath.Join(s.Root, id) }

// uniqueName differs between containers that have one id in two stores.
func (s Store) uniqueName(id string) string {
	sum := sha256.Sum256([]byte(s.Root))
	return fmt.Sprintf("%s-%x", id, sum[:4])
}

// History returns the entry of a container, which outlives it.
func (s Store) History(id string) store.Run { return store.Load(store.Dir(s.uniqueName(id))) }

// Rootfs returns where a sandbox's generated root goes. Root's sandboxes run as
// another user, who could not reach it in a store that is private.
func (s Store) Rootfs(id string) string {
	if host.Privileged() {
		return filepath.Join(files.Real(host.SystemRunDir), ".rootfs-"+s.uniqueName(id))
	}
	return filepath.Join(files.Real(s.Root), id, "rootfs")
}

// claim makes the directory of a new container, and returns it locked.
func (s Store) claim(id string, foreground bool) (*Container, error) {
	if err := s.prepare(); err != nil {
		return nil, fmt.Errorf("prepare the state directory: %w\nhint: name one of your own with --root", err)
	}
	// A caller that died may have left this very id, and its monitor may be at it now.
	s.reap(id, unix.LOCK_EX)
	s.reapEmpty(id)
	review.Sweep()
	err := s.Sweep()
	if err != nil {
		return nil, err
	}
	store, err := files.Lock(s.Root, unix.LOCK_SH) // keeps reapEmpty off until the directory is locked
	if err != nil {
		return nil, err
	}
	defer store.Close()
	if err := os.Mkdir(s.dir(id), 0o700); errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("container with given ID already exists: %s\nhint: choose another, or end that one: aisb-runtime delete --force %[1]s", id)
	} else if err != nil {
		return nil, err
	}
	c := &Container{ID: id, store: s}
	c.dir, err = files.Lock(s.dir(id), unix.LOCK_EX)
	if err == nil && foreground {
		if c.owner, err = os.OpenFile(c.path(ownerName), os.O_CREATE, 0o600); err == nil {
			err = files.Flock(c.owner, unix.LOCK_EX)
		}
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(s.dir(id)))
	}
	return c, nil
}

// prepare makes the store, and refuses one that another user made for us in /tmp.
func (s Store) prepare() error {
	if err := os.MkdirAll(s.Root, 0o700); err != nil {
		return err
	}
	for _, stat := range []func(string) (fs.FileInfo, error){os.Lstat, os.Stat} {
		info, err := stat(s.Root)
		if err != nil {
			return err
		}
		if uid := int(info.Sys().(*syscall.Stat_t).Uid); uid != os.Geteuid() && uid != 0 {
			return fmt.Errorf("%s belongs to another user (uid %d)", s.Root, uid)
		}
	}
	return nil
}

// Sweep deletes the foreground containers whose callers have died. It passes
// over those that someone else is busy with.
func (s Store) Sweep() error {
	ids, err := s.ids()
	// In any other store, an empty directory may be one that runc has just made.
	private := s.Root == host.RunDir()
	for _, id := range ids {
		if s.reap(id, unix.LOCK_EX|unix.LOCK_NB); private {
			s.reapEmpty(id)
		}
	}
	return err
}

// reap deletes a container if its caller has died, taking its lock as how says.
func (s Store) reap(id string, how int) {
	orphaned := func() bool { return monitor.IsOrphan(filepath.Join(s.dir(id), ownerName)) }
	if !orphaned() {
		return
	}
	c, err := s.open(id)
	if err != nil {
		return // deleted meanwhile, or another user's
	}
	defer c.Close()
	// A caller holds the directory from before it makes the file until after it
	// has locked it, so only a second look is certain.
	if files.Flock(c.dir, how) != nil || !orphaned() {
		return
	}
	if err := c.Destroy(); err != nil {
		logrus.Warnf("clean up after %s, whose caller died: %v", id, err)
	}
}

// reapEmpty removes the directory of a call that was killed just after it made
// that, or just before it removed it.
func (s Store) reapEmpty(id string) {
	if files.Exists(filepath.Join(s.dir(id), stateName)) || !files.Exists(s.dir(id)) {
		return
	}
	store, err := files.Lock(s.Root, unix.LOCK_EX)
	if err != nil {
		return
	}
	defer store.Close()
	if dir, err := files.Lock(s.dir(id), unix.LOCK_EX|unix.LOCK_NB); err == nil {
		_ = unix.Rmdir(s.dir(id)) // if it is empty
		dir.Close()
	}
}

func (s Store) ids() (ids []string, err error) {
	entries, err := os.ReadDir(s.Root)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if entry.IsDir() && checkID(entry.Name()) == nil {
			ids = append(ids, entry.Name())
		}
	}
	return ids, err
}

// open returns a container's directory, whatever state it is in.
func (s Store) open(id string) (*Container, error) {
	if err := checkID(id); err != nil {
		return nil, err
	}
	dir, err := os.Open(s.dir(id))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: %s", ErrNotExist, id)
	}
	if err != nil {
		return nil, err
	}
	// The state names hooks, which we would run.
	var st unix.Stat_t
	if err := unix.Fstat(int(dir.Fd()), &st); err != nil || int(st.Uid) != os.Geteuid() {
		dir.Close()
		return nil, fmt.Errorf("container %s belongs to another user (uid %d)\nhint: run this as that user", id, st.Uid)
	}
	return &Container{ID: id, store: s, dir: dir}, nil
}

// Load returns a container that was created. It takes no lock, since a hook may
// ask about its container while its caller holds that.
func (s Store) Load(id string) (*Container, error) {
	c, err := s.open(id)
	if err != nil {
		return nil, err
	}
	if err := c.load(); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// List returns the store's containers.
func (s Store) List() (containers []*Container, err error) {
	ids, err := s.ids()
	for _, id := range ids {
		if c, err := s.open(id); err == nil {
			if c.load() == nil { // the rest are half made, or another runtime's
				containers = append(containers, c)
			}
			c.Close()
		}
	}
	return containers, err
}
