package checkpoint

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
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
	if isSyncfsCheaper(len(paths), size, dirtyBytes) {
		return os.NewSyscallError("syncfs", unix.Syncfs(int(s.objects.Fd())))
	}
	return syncFiles(paths...)
}

const (
	// syncWorkers is how many files are synced at once, so that they share the journal's commits.
	syncWorkers = 16
	// syncCost is about how much a disk could write in the time that one of those syncs takes.
	syncCost = int64(128 * spec.KiB)
)

// isSyncfsCheaper weighs one syncfs, which also waits for all that other programs have written, against
// an fsync for each of some files. Either way the wait is bounded by their number and their size.
func isSyncfsCheaper(count int, size int64, dirty func() int64) bool {
	return count > syncWorkers && dirty() < size+int64(count)*syncCost
}

// dirtyBytes returns how much the machine has yet to write to its disks.
func dirtyBytes() (total int64) {
	info, _ := os.ReadFile("/proc/meminfo") // without it, the machine counts as idle
	for _, field := range []string{"\nDirty:", "\nWriteback:"} {
		var kib int64
		_, rest, _ := strings.Cut(string(info), field)
		_, _ = fmt.Sscan(rest, &kib) // see above
		total += kib * int64(spec.KiB)
	}
	return total
}

// syncFiles puts files and directories on the disk.
func syncFiles(paths ...string) error {
	var workers errgroup.Group
	workers.SetLimit(syncWorkers)
	for _, path := range paths {
		workers.Go(func() error {
			f, err := os.Open(path)
			if err != nil {
				return err
			}
			defer f.Close()
			if err := f.Sync(); !errors.Is(err, unix.EINVAL) { // some file systems cannot sync a directory
				return err
			}
			return nil
		})
	}
	return workers.Wait()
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
