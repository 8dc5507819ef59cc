package layout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// mountCheck is the resource that sees to it that each mount is where it was planned, and shows what was planned.
// libcontainer mounts by path, and meanwhile a sandbox in a directory above could have put a link there, to anywhere.
type mountCheck struct {
	store.Base
	// binds can be reached in the sandbox. One with no Source shows a file of our own, which no sandbox can move.
	binds []spec.Bind
	// hidden cannot be reached, so they are looked up in the mount table: the pins, and the trees under an overlay.
	hidden []spec.Bind
}

func (s *Sandbox) mountCheck() *mountCheck {
	check, seen := &mountCheck{}, map[string]bool{}
	for _, b := range slices.Backward(s.Layout.Binds) {
		switch {
		case seen[b.Destination], b.Merged != "": // another covers it, or the host has mounted it
		case b.Layer != "", files.Within(b.Destination, s.pinsDir):
			check.hidden = append(check.hidden, b)
		case files.WithinAny(b.Destination, s.Layout.Hidden):
		case files.WithinAny(b.Source, s.private), files.Within(b.Source, s.Layout.Root):
			if parent, _ := s.mountPoint(b); parent.Writable {
				check.binds = append(check.binds, spec.Bind{Destination: b.Destination})
			}
		default:
			check.binds = append(check.binds, b)
		}
		seen[b.Destination] = true
	}
	return check
}

func (*mountCheck) Kind() string { return "mount-check" }

func (c *mountCheck) Attach(_ context.Context, _ *store.Run, pid int) error {
	root, err := os.OpenFile(fmt.Sprint("/proc/", pid, "/root"), unix.O_PATH, 0)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, b := range c.binds {
		if err := checkMount(int(root.Fd()), b); err != nil {
			return errChanged(b, err)
		}
	}
	if len(c.hidden) == 0 {
		return nil
	}
	table, err := os.Open(fmt.Sprint("/proc/", pid, "/mountinfo"))
	if err != nil {
		return err
	}
	defer table.Close()
	mounts, err := mountinfo.GetMountsFromReader(table, nil)
	if err != nil {
		return err
	}
	for _, b := range c.hidden {
		if err := checkHidden(mounts, b); err != nil {
			return errChanged(b, err)
		}
	}
	return nil
}

var (
	errOtherFile  = errors.New("another file was mounted")
	errOtherPlace = errors.New("its mount is not in place")
)

func errChanged(b spec.Bind, err error) error {
	return fmt.Errorf("%s changed while the sandbox started, or cannot be checked: %w\n"+
		"hint: start again; if you did not do that, end any sandbox that works in a directory above it",
		cmp.Or(b.Source, b.Destination), err)
}

func checkMount(root int, b spec.Bind) error {
	shown, err := statAt(root, b.Destination, unix.RESOLVE_IN_ROOT)
	switch {
	case err != nil:
		return err
	case shown.Attributes&unix.STATX_ATTR_MOUNT_ROOT == 0: // the mount around it may show the same file
		return errOtherPlace
	case b.Source == "":
		return nil
	case shown.Nlink == 0 && shown.Mode&unix.S_IFMT == unix.S_IFREG: // an editor has saved it since
		return nil
	}
	planned, err := statAt(unix.AT_FDCWD, b.Source, unix.RESOLVE_NO_SYMLINKS)
	if err != nil {
		return err
	}
	if shown.Dev_major != planned.Dev_major || shown.Dev_minor != planned.Dev_minor || shown.Ino != planned.Ino {
		return errOtherFile
	}
	return nil
}

func checkHidden(mounts []*mountinfo.Info, b spec.Bind) error {
	if b.Layer != "" {
		return checkLower(mounts, b.Source)
	}
	if !slices.ContainsFunc(mounts, func(m *mountinfo.Info) bool { return m.Mountpoint == b.Destination }) {
		return errOtherPlace
	}
	return nil
}

// checkLower checks that tree is among the directories that [spec.Sandbox] has mounted as an overlay's "lower".
func checkLower(mounts []*mountinfo.Info, tree string) error {
	planned, err := statAt(unix.AT_FDCWD, tree, unix.RESOLVE_NO_SYMLINKS)
	if err != nil {
		return err
	}
	onHost, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) {
		holdsTree := uint64(m.ID) == planned.Mnt_id
		return !holdsTree, holdsTree
	})
	if err != nil {
		return err
	}
	for _, holder := range onHost {
		want := filepath.Join(origin(holder), strings.TrimPrefix(tree, holder.Mountpoint))
		for _, m := range mounts {
			if filepath.Base(m.Mountpoint) == "lower" && origin(m) == want {
				return nil
			}
		}
	}
	return errOtherFile
}

// origin names the directory that a mount shows, by its file system and its path in that.
func origin(m *mountinfo.Info) string {
	path := m.Root
	if strings.HasPrefix(m.FSType, "nfs") { // whose root always reads "/"
		path = m.Source
	}
	return filepath.Join(fmt.Sprint(m.Major, ":", m.Minor), path)
}

func statAt(dir int, path string, resolve uint64) (st unix.Statx_t, err error) {
	fd, err := unix.Openat2(dir, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: resolve})
	if err != nil {
		return st, err
	}
	defer unix.Close(fd)
	err = unix.Statx(fd, "", unix.AT_EMPTY_PATH, unix.STATX_BASIC_STATS|unix.STATX_MNT_ID, &st)
	return st, err
}
