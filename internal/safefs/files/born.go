package files

import (
	"time"

	"golang.org/x/sys/unix"
)

// Born returns when a file was made, or the zero time if its file system cannot tell.
// An overlay cannot, as it makes a file anew at the first write.
func Born(path string) time.Time {
	var st unix.Statx_t
	var fs unix.Statfs_t
	if unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_BTIME, &st) != nil || st.Mask&unix.STATX_BTIME == 0 ||
		unix.Statfs(path, &fs) != nil || fs.Type == unix.OVERLAYFS_SUPER_MAGIC {
		return time.Time{}
	}
	return time.Unix(st.Btime.Sec, int64(st.Btime.Nsec))
}
