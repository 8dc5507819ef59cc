package seed

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"syscall"
	"unicode"

	"github.com/moby/sys/user"
	"github.com/moby/sys/userns"
	"golang.org/x/sys/unix"
)

// explain gives an error the path that the user knows, and its repair.
func (h *home) explain(err error) error {
	failure, ok := errors.AsType[*fs.PathError](err)
	if !ok || path.IsAbs(failure.Path) { // not in the home
		return err
	}
	name := failure.Path
	err = fmt.Errorf("cannot %s %s: %w", failure.Op, h.containerPath(name), failure.Err)
	if errors.Is(err, unix.EROFS) {
		return fmt.Errorf("%w\n"+
			"hint: mount a volume or a tmpfs as the container's HOME, or decline seeding with no-bridge", err)
	}
	if !errors.Is(err, fs.ErrPermission) {
		return err
	}
	// What is at fault is the last thing on the way that can still be seen.
	name = h.nearest(name)
	info, unseen := h.lstat(name)
	if unseen != nil {
		info, unseen = h.root.Stat()
		if unseen != nil {
			return err
		}
	}
	where, owner, target := "in the container", fmt.Sprintf("%d:%d", h.UID, h.GID), quote(h.containerPath(name))
	if h.Source != "" {
		where, owner, target = "on the host", h.Owner, quote(path.Join(h.Source, name))
	}
	repair := "sudo chown -hR " + owner
	switch {
	case int(info.Sys().(*syscall.Stat_t).Uid) == unix.Geteuid():
		repair = "chmod u+rwX"
	case underRootlessEngine():
		repair = "podman unshare chown -hR " + owner
	}
	// Of an error with the words "permission denied", podman shows that line alone.
	return fmt.Errorf("cannot %s %s: the container's user has no access\nhint: %s, run: %s %s",
		failure.Op, h.containerPath(failure.Path), where, repair, target)
}

// underRootlessEngine tells an engine's user namespace, which has a root, from a sandbox's caller's.
func underRootlessEngine() bool {
	ranges, _ := user.CurrentProcessUIDMap() // it only chooses a hint
	return userns.RunningInUserNS() && slices.ContainsFunc(ranges, func(r user.IDMap) bool { return r.ID == 0 })
}

func quote(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }

func quoteIfNeeded(s string) string {
	if strings.ContainsFunc(s, func(r rune) bool { return !inName(r) && !strings.ContainsRune("/.-+@", r) }) {
		return quote(s)
	}
	return s
}

// maxLines bounds a list whose length a run can choose.
const maxLines = 100

func truncate(lines []string) []string {
	if len(lines) <= maxLines {
		return lines
	}
	// The last ones say the most: they are about what the next run will use.
	return append([]string{"(more are not shown)"}, lines[len(lines)-maxLines:]...)
}

// quoteUntrusted shows a name that a run chose, which must not pass for a line of ours.
func quoteUntrusted(name string) string {
	const maxName = 100
	if len(name) > maxName || strings.ContainsFunc(name, unicode.IsControl) {
		return fmt.Sprintf("%.*q", maxName, name)
	}
	return name
}
