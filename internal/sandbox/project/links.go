package project

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/progress"
)

// sharedFiles returns those of some files that a sandbox could write, and that have a link besides them.
func sharedFiles(root string, linked []string) (shared []string) {
	var top unix.Stat_t
	if len(linked) == 0 || unix.Stat(root, &top) != nil {
		return linked
	}
	type inode struct{ device, number uint64 }
	stats, names := make([]unix.Stat_t, len(linked)), map[inode]uint64{}
	for i, file := range linked {
		if st := &stats[i]; unix.Lstat(file, st) == nil {
			names[inode{st.Dev, st.Ino}]++
		}
	}
	for i, st := range stats {
		links := uint64(st.Nlink) //nolint:unconvert // arm64
		if st.Mode&unix.S_IFMT != unix.S_IFREG || links <= names[inode{st.Dev, st.Ino}] {
			continue
		}
		// An owner can change a file's mode. Root's sandbox is the project's owner.
		// The group's bits bound an access list too.
		access := unix.Access(linked[i], unix.W_OK)
		mayWrite := int(st.Uid) == os.Geteuid() || access == nil
		if host.Privileged() {
			mayWrite = st.Uid == top.Uid || st.Mode&0o022 != 0
		}
		if mayWrite && !errors.Is(access, unix.EROFS) {
			shared = append(shared, linked[i])
		}
	}
	return shared
}

// separator gives files copies of their own.
type separator struct {
	// regrouped counts the copies that lack the group or the access list of their originals.
	regrouped int
}

// separate copies each file. The project must be locked.
func (s *separator) separate(ctx context.Context, project *os.Root, shared []string, meter *progress.Meter) error {
	meter.Expect(int64(len(shared)))
	for _, file := range shared {
		name := strings.TrimPrefix(file, project.Name()+"/")
		err := safefs.In(project, name, s.separateFile)
		for deadline := time.Now().Add(2 * time.Second); errors.Is(err, safefs.ErrChanged) && time.Now().Before(deadline); {
			err = safefs.In(project, name, s.separateFile)
		}
		if err != nil && !safefs.IsAbsent(err) {
			return fmt.Errorf("%s is a hard link to a file outside the project, "+
				"and could not get a copy of its own: %w", name, err)
		}
		meter.Done(1)
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return files.Syncfs(project)
}

func (s *separator) separateFile(dir *os.Root, name string) (err error) {
	held, err := safefs.Hold(dir, name)
	if err != nil {
		return err
	}
	defer held.Close()
	if held.File() == nil {
		return nil
	}
	if info, err := dir.Stat("."); err == nil && info.Mode()&0o200 == 0 && dir.Chmod(".", info.Mode()|0o200) == nil {
		defer dir.Chmod(".", info.Mode()) //nolint:errcheck // it has just worked
	}
	if err := s.stageCopy(dir, held); err != nil {
		_ = dir.Remove(safefs.Staged) // it may never have been made
		return err
	}
	return held.Replace()
}

// stageCopy keeps the time of the last write, by which build tools and package managers know a file.
func (s *separator) stageCopy(dir *os.Root, held *safefs.Held) error {
	if err := dir.Remove(safefs.Staged); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	f, err := dir.OpenFile(safefs.Staged, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer f.Close()
	if _, err := io.Copy(f, held.File()); err != nil {
		return err
	}
	st := safefs.Stat(held.Info)
	_ = f.Chown(int(st.Uid), -1) // only root can give a file away
	isSame, err := safefs.CopyAccess(held.File(), f, held.Info.Mode().Perm())
	if err != nil {
		return err
	}
	if !isSame {
		s.regrouped++
	}
	times := []unix.Timespec{unix.Timespec(st.Atim), unix.Timespec(st.Mtim)}
	err = unix.UtimesNanoAt(int(f.Fd()), "", times, unix.AT_EMPTY_PATH)
	return errors.Join(os.NewSyscallError("utimensat", err), f.Close())
}
