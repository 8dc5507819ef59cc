package host

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/moby/sys/userns"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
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

// ConfigFiles returns the paths of the host's configuration, weakest first.
func ConfigFiles() []string {
	return slices.Compact([]string{"/etc/aisb/config.toml", UserConfigFile()})
}

// UserConfigFile returns the path of the caller's own configuration.
func UserConfigFile() string {
	return filepath.Join(cmp.Or(xdg("XDG_CONFIG_HOME"), filepath.Join(Home(), ".config/aisb")), "config.toml")
}

// PolicyFile is a policy file as it was read. A pipe cannot be read again.
type PolicyFile struct {
	Path string
	Data []byte
}

// Parse parses the file. A pipe has no directory, so its relative paths start from the current one.
func (f PolicyFile) Parse() (*spec.File, error) {
	if dir := filepath.Dir(f.Path); f.Path != "/dev/stdin" && dir != "/dev/fd" && dir != "/proc/self/fd" {
		return spec.ParseFile(f.Path, f.Data)
	}
	here, _ := unix.Getwd() // without one, no relative path is found
	return spec.ParseFile(filepath.Join(here, "(piped policy)"), f.Data)
}

// ReadPolicyFile reads one policy file.
func ReadPolicyFile(path string) (f PolicyFile, err error) {
	if f.Path, err = filepath.Abs(path); err != nil {
		return f, err
	}
	if f.Data, err = files.ReadAtMost(f.Path, int64(spec.MaxFileSize)); err != nil {
		return f, fmt.Errorf("read the policy: %w\n"+
			"hint: nothing runs without it; check the path and its permissions", err)
	}
	return f, nil
}

// ReadConfigFiles reads those of ConfigFiles that exist.
func ReadConfigFiles() (config []PolicyFile, err error) {
	for _, path := range ConfigFiles() {
		// A dangling link is a file that the user believes to be in force.
		if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
			continue
		}
		f, err := ReadPolicyFile(path)
		if err != nil {
			return nil, err
		}
		config = append(config, f)
	}
	return config, nil
}

// ParsePolicyFiles parses files that were read.
func ParsePolicyFiles(read ...PolicyFile) (parsed []*spec.File, err error) {
	for _, f := range read {
		file, err := f.Parse()
		if err != nil {
			return nil, err
		}
		parsed = append(parsed, file)
	}
	return parsed, nil
}

// ReadConfig reads and parses the host's configuration.
func ReadConfig() ([]*spec.File, error) {
	config, err := ReadConfigFiles()
	if err != nil {
		return nil, err
	}
	return ParsePolicyFiles(config...)
}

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
