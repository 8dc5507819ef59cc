package layout

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// mountCheck is the resource that sees to it that each mount shows what was planned. libcontainer mounts
// by path, and meanwhile a sandbox in a directory above could have put a link there, to anywhere.
type mountCheck struct {
	store.Base
	binds []spec.Bind
}

// mountCheck leaves out our own files, which no sandbox can move, and the mounts that others cover.
func (s *Sandbox) mountCheck() *mountCheck {
	own, check := append(s.private(), s.Layout.Root), &mountCheck{}
	within := func(path string, dirs []string) bool {
		return files.WithinAny(path, dirs)
	}
	seen := map[string]bool{}
	for _, b := range slices.Backward(s.Layout.Binds) {
		if !seen[b.Destination] && b.Layer == "" && b.Merged == "" && !within(b.Source, own) &&
			!within(b.Destination, s.Layout.Hidden) {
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
			return fmt.Errorf("%s changed while the sandbox started, or cannot be checked: %w\n"+
				"hint: start again; if you did not do that, end any sandbox that works in a directory above it", b.Source, err)
		}
	}
	return nil
}

func checkMount(root int, b spec.Bind) error {
	shown, err := statAt(root, b.Destination, unix.RESOLVE_IN_ROOT)
	if err != nil || shown.Nlink == 0 && shown.Mode&unix.S_IFMT == unix.S_IFREG { // an editor has saved it since
		return err
	}
	planned, err := statAt(unix.AT_FDCWD, b.Source, unix.RESOLVE_NO_SYMLINKS)
	if err == nil && (shown.Dev != planned.Dev || shown.Ino != planned.Ino) {
		err = errors.New("another file was mounted")
	}
	return err
}

func statAt(dir int, path string, resolve uint64) (st unix.Stat_t, err error) {
	fd, err := unix.Openat2(dir, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: resolve})
	if err != nil {
		return st, err
	}
	defer unix.Close(fd)
	err = unix.Fstat(fd, &st)
	return st, err
}
