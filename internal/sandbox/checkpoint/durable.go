package checkpoint

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

// An object is written under a temporary name, and gets its digest as its name only once it is on the
// disk. So whatever a kill or a power cut interrupts, an object that can be found is whole.

// pendingObject is an object that still has its temporary name.
type pendingObject struct {
	name string
	size int64
}

func (s *Store) isPending(sum Sum) bool {
	s.pendingMu.Lock()
	defer s.pendingMu.Unlock()
	_, found := s.pending[sum]
	return found
}

// addPending reports whether the object is new to the store.
func (s *Store) addPending(sum Sum, o pendingObject) bool {
	s.pendingMu.Lock()
	defer s.pendingMu.Unlock()
	if _, found := s.pending[sum]; found || s.has(sum, o.size) {
		return false
	}
	s.pending[sum] = o
	return true
}

// commit puts the pending objects on the disk, and names them. The names are durable once their directory is synced.
func (s *Store) commit() error {
	if err := s.syncPending(); err != nil {
		return err
	}
	dir := int(s.objects.Fd())
	for sum, o := range s.pending {
		if err := unix.Renameat(dir, o.name, dir, sum.String()); err != nil {
			return &os.PathError{Op: "rename in", Path: s.dir, Err: err}
		}
		delete(s.pending, sum)
	}
	return nil
}

func (s *Store) syncPending() error {
	var paths []string
	var size int64
	for _, o := range s.pending {
		paths = append(paths, filepath.Join(s.dir, "objects", o.name))
		size += blocks(o.size) * blockSize
	}
	return files.SyncMany(s.objects, paths, size)
}

// dropPending removes the objects of a checkpoint that failed.
func (s *Store) dropPending() {
	for sum := range s.pending {
		s.dropPendingObject(sum)
	}
}

func (s *Store) dropPendingObject(sum Sum) {
	if o, found := s.pending[sum]; found {
		_ = unix.Unlinkat(int(s.objects.Fd()), o.name, 0) // or else a collection does
		delete(s.pending, sum)
	}
}
