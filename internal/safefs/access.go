package safefs

import (
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// overflowID is how the kernel shows an id that is not mapped.
const overflowID = 65534

// CopyAccess gives a file that is to replace another the group, the access list and the user's extended
// attributes of that, and then a mode. It reports whether it could. If not, the group gets only what everybody has.
func CopyAccess(from, to *os.File, mode fs.FileMode) (isSame bool, err error) {
	old, err := from.Stat()
	if err != nil {
		return false, err
	}
	made, err := to.Stat()
	if err != nil {
		return false, err
	}
	// Some file systems refuse every chown. Groups that a user namespace lacks all look the same.
	hasGroup := to.Chown(-1, int(Stat(old).Gid)) == nil || Stat(made).Gid == Stat(old).Gid && Stat(old).Gid != overflowID
	hasList := copyAttributes(from, to)
	if !hasGroup || !hasList {
		mode &^= 0o070 &^ (mode << 3)
	}
	return hasGroup && hasList, to.Chmod(mode)
}

// copyAttributes reports whether the access list was kept.
func copyAttributes(from, to *os.File) bool {
	const accessList = "system.posix_acl_access"
	hasList := true
	list := make([]byte, 4096)
	n, _ := unix.Flistxattr(int(from.Fd()), list)
	for name := range strings.SplitSeq(string(list[:max(n, 0)]), "\x00") {
		if !strings.HasPrefix(name, "user.") && name != accessList {
			continue
		}
		value := make([]byte, 64<<10)
		n, err := unix.Fgetxattr(int(from.Fd()), name, value)
		if err == nil {
			err = unix.Fsetxattr(int(to.Fd()), name, value[:n], 0)
		}
		hasList = hasList && (err == nil || name != accessList)
	}
	return hasList
}
