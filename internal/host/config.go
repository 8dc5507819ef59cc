package host

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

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
