package files

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

const (
	// syncWorkers is how many files are synced at once, so that they share the journal's commits.
	syncWorkers = 16
	// syncCost is about how much a disk could write in the time that one of those syncs takes.
	syncCost = int64(128 << 10)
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
		total += kib << 10
	}
	return total
}

// Sync puts files and directories on the disk.
func Sync(paths ...string) error {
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

// SyncMany is Sync for any number of paths on the file system of dir. size is about how much they hold.
func SyncMany(dir *os.File, paths []string, size int64) error {
	if isSyncfsCheaper(len(paths), size, dirtyBytes) {
		return os.NewSyscallError("syncfs", unix.Syncfs(int(dir.Fd())))
	}
	return Sync(paths...)
}

// Syncfs puts on the disk all that was written to the file system of a directory. It opens no path in that.
func Syncfs(root *os.Root) error {
	dir, err := root.Open(".")
	if err != nil {
		return err
	}
	defer dir.Close()
	return os.NewSyscallError("syncfs", unix.Syncfs(int(dir.Fd())))
}
