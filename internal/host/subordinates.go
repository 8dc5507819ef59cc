package host

import (
	"errors"
	"fmt"
	"os"
	osuser "os/user"
	"slices"
	"strconv"
	"sync"

	"github.com/moby/sys/user"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// rootsSubordinates starts the range that root's sandboxes use. Neither distributions nor systemd hand it out.
const rootsSubordinates = 2_000_100_000

// Subordinates returns the first of [spec.Subordinates] uids and gids that the
// caller may use besides their own, or the reason why there are none, with a hint.
var Subordinates = sync.OnceValues(func() (first spec.User, err error) {
	if Privileged() {
		return spec.User{UID: rootsSubordinates, GID: rootsSubordinates}, nil
	}
	id := strconv.Itoa(os.Geteuid())
	name := id
	if account, err := osuser.Current(); err == nil {
		name = account.Username
	}
	uid, hasUIDs := firstRange("/etc/subuid", "/proc/self/uid_map", name, id)
	gid, hasGIDs := firstRange("/etc/subgid", "/proc/self/gid_map", name, id)
	restricted, _ := unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) // it cannot fail
	switch {
	case !hasUIDs || !hasGIDs || os.Geteuid() == 0:
		return first, fmt.Errorf("you have no range of 65536 ids in /etc/subuid and /etc/subgid\n"+
			"hint: add one that is free, as in: sudo usermod --add-subuids 200000-265535 --add-subgids 200000-265535 %s",
			name)
	case !files.Exists("/usr/bin/newuidmap") || !files.Exists("/usr/bin/newgidmap"):
		return first, errors.New("newuidmap is not installed\nhint: install the package uidmap, or shadow-utils")
	case restricted == 1:
		return first, errors.New("newuidmap cannot work under no-new-privileges\nhint: start the runtime without it")
	}
	return spec.User{UID: uid, GID: gid}, nil
})

// firstRange finds a range of the caller's that is large enough, and that our user namespace has.
func firstRange(path, ownMap string, names ...string) (first uint32, found bool) {
	ranges, _ := user.ParseSubIDFile(path) // what cannot be read grants nothing
	mapped, _ := user.ParseIDMapFile(ownMap)
	for _, r := range ranges {
		isMapped := slices.ContainsFunc(mapped, func(m user.IDMap) bool {
			return m.ID <= r.SubID && r.SubID+spec.Subordinates <= m.ID+m.Count
		})
		if slices.Contains(names, r.Name) && r.SubID > 0 && r.Count >= spec.Subordinates && isMapped {
			return uint32(r.SubID), true
		}
	}
	return 0, false
}
