// Package container drives libcontainer, and keeps a directory for each container:
//
//	aisb.json      the state that its creator saved
//	aisb.owner     locked by a caller without whom the container is to be deleted
//	libcontainer/  libcontainer's own state
//
// Others add their files beside these. A lock on the directory orders the calls
// that change the container.
package container

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

const (
	stateName = "aisb.json"
	innerName = "libcontainer"
	ownerName = "aisb.owner"
)

// ErrNotExist is worded as runc words it, because engines match on the text.
var ErrNotExist = errors.New("container does not exist")

// Store is a state directory, which other runtimes may use too.
type Store struct{ Root string }

// CheckID refuses an id that cannot name a container.
func CheckID(id string) error {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_+-."
	if id == "" || id[0] == '.' || len(id) > 200 || strings.Trim(id, allowed) != "" {
		return fmt.Errorf("%q is not a valid container id\n"+
			"hint: use up to 200 letters, digits and _+-. and do not start with a dot", id)
	}
	return nil
}

func (s Store) dir(id string) string { return filepath.Join(s.Root, id) }

// Prepare makes the store, and refuses one that another user made for us in /tmp.
func (s Store) Prepare() error {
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

// Claim makes the directory of a new container, and returns it locked. The caller
// owns the container until it calls [Container.Disown].
func (s Store) Claim(id string) (*Container, error) {
	all, err := files.Lock(s.Root, unix.LOCK_SH) // keeps RemoveIfEmpty off until the directory is locked
	if err != nil {
		return nil, err
	}
	defer all.Close()
	if err := os.Mkdir(s.dir(id), 0o700); errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("container with given ID already exists: %s\n"+
			"hint: choose another, or end that one: aisb-runtime delete --force %[1]s", id)
	} else if err != nil {
		return nil, err
	}
	c := &Container{ID: id}
	if err := c.own(s.dir(id)); err != nil {
		c.Close()
		return nil, errors.Join(err, os.RemoveAll(s.dir(id)))
	}
	return c, nil
}

func (c *Container) own(dir string) (err error) {
	if c.dir, err = files.Lock(dir, unix.LOCK_EX); err != nil {
		return err
	}
	if c.owner, err = os.OpenFile(c.OwnerFile(), os.O_CREATE, 0o600); err != nil {
		return err
	}
	return files.Flock(c.owner, unix.LOCK_EX)
}

// IsOrphan reports whether a container has an owner who has died. That is
// certain only under the container's lock, since Claim makes the file before it locks it.
func (s Store) IsOrphan(id string) bool {
	locked, err := files.IsLocked(filepath.Join(s.dir(id), ownerName))
	return err == nil && !locked
}

// RemoveIfEmpty removes the directory of a call that was killed just after it
// made that, or just before it removed it.
func (s Store) RemoveIfEmpty(id string) {
	if files.Exists(filepath.Join(s.dir(id), stateName)) || !files.Exists(s.dir(id)) {
		return
	}
	all, err := files.Lock(s.Root, unix.LOCK_EX)
	if err != nil {
		return
	}
	defer all.Close()
	if dir, err := files.Lock(s.dir(id), unix.LOCK_EX|unix.LOCK_NB); err == nil {
		_ = unix.Rmdir(s.dir(id)) // if it is empty
		dir.Close()
	}
}

// IDs lists the directories that may be containers.
func (s Store) IDs() (ids []string, err error) {
	entries, err := os.ReadDir(s.Root)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if entry.IsDir() && CheckID(entry.Name()) == nil {
			ids = append(ids, entry.Name())
		}
	}
	return ids, err
}

// Open returns a container's directory, whatever state it is in. It takes no lock.
func (s Store) Open(id string) (*Container, error) {
	if err := CheckID(id); err != nil {
		return nil, err
	}
	dir, err := os.Open(s.dir(id))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: %s", ErrNotExist, id)
	} else if err != nil {
		return nil, err
	}
	// The state names hooks, which we would run.
	var st unix.Stat_t
	if err := unix.Fstat(int(dir.Fd()), &st); err != nil || int(st.Uid) != os.Geteuid() {
		dir.Close()
		return nil, fmt.Errorf("container %s belongs to another user (uid %d)\nhint: run this as that user", id, st.Uid)
	}
	return &Container{ID: id, dir: dir}, nil
}
