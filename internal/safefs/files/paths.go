package files

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Same reports whether two paths lead to one file.
func Same(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// IsAt reports whether path still leads to an open file.
func IsAt(f *os.File, path string) bool {
	held, errHeld := f.Stat()
	named, errNamed := os.Stat(path)
	return errHeld == nil && errNamed == nil && os.SameFile(held, named)
}

// Exists reports whether path leads to a file.
func Exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// Within reports whether path is dir or lies below it. Both must be clean.
func Within(path, dir string) bool {
	return path == dir || dir == "/" || strings.HasPrefix(path, dir+"/")
}

// WithinAny reports whether path is Within one of dirs.
func WithinAny(path string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return Within(path, dir) })
}

// Real resolves the links in an absolute path, also those that dangle.
func Real(path string) string {
	target, _ := Follow(path)
	return target
}

// Follow is Real, and also returns what decided the way: each link, and each
// directory that was left again by "..". Whoever can replace one of them chooses
// the target.
func Follow(path string) (target string, turns []string) {
	const maxTurns = 255 // a loop of links leads nowhere in any case
	target = "/"
	for rest := path; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		if name == ".." {
			turns = append(turns, target)
		}
		next := filepath.Join(target, name)
		if next == target {
			continue
		}
		link, err := os.Readlink(next)
		if err != nil || len(turns) > maxTurns {
			target = next
			continue
		}
		turns, rest = append(turns, next), link+"/"+rest
		if filepath.IsAbs(link) {
			target = "/"
		}
	}
	return target, turns
}

// Unmount takes away whatever is mounted on dir. Containers keep their copies.
func Unmount(dir string) {
	for err := error(nil); err == nil; { // until there is none, or we may not
		err = unix.Unmount(dir, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
	}
}

// IsRegular reports whether path is a regular file, and no link to one.
func IsRegular(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode().IsRegular()
}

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
