package host

import (
	"cmp"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/moby/sys/userns"
	"golang.org/x/sys/unix"
)

const (
	// SystemRunDir is root's state directory.
	SystemRunDir = "/run/aisb"
	// SystemDataDir holds what outlives root's containers under an engine.
	SystemDataDir = "/var/lib/aisb"
)

// Privileged reports whether we are the machine's root, and not just the root
// of a user namespace, as under rootless podman.
func Privileged() bool { return os.Geteuid() == 0 && !userns.RunningInUserNS() }

// Home returns the caller's home. A daemon may have no HOME.
func Home() string {
	if home := os.Getenv("HOME"); filepath.IsAbs(home) {
		return filepath.Clean(home)
	}
	return HomeOf(os.Geteuid())
}

// HomeOf returns the home that the user database gives a uid.
func HomeOf(uid int) string {
	if u, err := user.LookupId(strconv.Itoa(uid)); err == nil && filepath.IsAbs(u.HomeDir) {
		return filepath.Clean(u.HomeDir)
	}
	return "/nonexistent"
}

// xdg returns our directory under an XDG variable, which counts only if absolute.
func xdg(variable string) string {
	if dir := os.Getenv(variable); filepath.IsAbs(dir) {
		return filepath.Join(dir, "aisb")
	}
	return ""
}

// RunDir returns the default directory for the state of containers.
func RunDir() string {
	if Privileged() {
		return SystemRunDir
	}
	return cmp.Or(xdg("XDG_RUNTIME_DIR"), "/tmp/aisb-"+strconv.Itoa(os.Geteuid()))
}

// DataDir returns the directory for what outlives a container.
func DataDir() string { return cmp.Or(xdg("XDG_DATA_HOME"), dataDirOf(Home())) }

// DataDirs adds to DataDir where an engine, whose environment is not the
// caller's, would have had us keep the same user's data.
func DataDirs() []string {
	dirs := []string{DataDir(), dataDirOf(Home()), dataDirOf(HomeOf(os.Geteuid()))}
	if Privileged() && DataDir() != SystemDataDir {
		dirs = append(dirs, SystemDataDir)
	}
	return slices.Compact(dirs)
}

func dataDirOf(home string) string { return filepath.Join(home, ".local/share/aisb") }

// HomeOfOwner returns the home of the person who owns path. For a service, whose
// home may well be its project, it returns "".
func HomeOfOwner(path string) string {
	const firstPerson = 1000
	var st unix.Stat_t
	if unix.Stat(path, &st) != nil || st.Uid < firstPerson {
		return ""
	}
	return HomeOf(int(st.Uid))
}

// HasOtherGroup reports whether a file's group is not the caller's primary one.
func HasOtherGroup(path string) bool {
	var st unix.Stat_t
	return unix.Stat(path, &st) == nil && int(st.Gid) != os.Getegid()
}
