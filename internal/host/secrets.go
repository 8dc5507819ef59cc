package host

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// SecretDirs returns the directories of secrets, strongest first.
func SecretDirs() (dirs []string) {
	for _, config := range slices.Backward(ConfigFiles()) {
		dirs = append(dirs, filepath.Join(filepath.Dir(config), "secrets"))
	}
	return dirs
}

// Secret returns the value of a secret: the caller's variable, or else a file of
// that name beside the host's configuration, for an engine passes no variable.
func Secret(name string) (string, error) {
	if value := os.Getenv(name); value != "" {
		return checkSecret(name, value, SecretDirs())
	}
	return SecretInFile(name, SecretDirs())
}

// SecretInFile returns the value of a secret from the first of dirs that has it.
func SecretInFile(name string, dirs []string) (string, error) {
	var value string
	for i := 0; value == "" && i < len(dirs); i++ {
		path := filepath.Join(dirs[i], name)
		info, err := os.Stat(path)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
			continue
		}
		if err == nil && info.Mode().Perm()&0o077 != 0 {
			return "", fmt.Errorf("other users have access to the secret in %s\nhint: chmod 600 %[1]s", path)
		}
		data, err := os.ReadFile(path)
		if err != nil {
			return "", err
		}
		value = strings.TrimPrefix(string(data), "\ufeff")
	}
	return checkSecret(name, value, dirs)
}

func checkSecret(name, value string, dirs []string) (string, error) {
	value = strings.TrimSpace(value)
	switch {
	case value == "":
		return "", fmt.Errorf("the secret %s has no value\n"+
			"hint: export %[1]s, or write the value to %s with mode 600", name, filepath.Join(dirs[0], name))
	case !httpguts.ValidHeaderFieldValue(value):
		return "", fmt.Errorf("the secret %s holds a line break or a control character, which no header can carry",
			name)
	}
	return value, nil
}
