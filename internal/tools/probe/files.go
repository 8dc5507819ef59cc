package probe

import (
	"cmp"
	"encoding/hex"
	"errors"
	"os"
	"path/filepath"
	"strings"
)

// read looks for want, or the canary, in the files that match a pattern.
func read(pattern, want string) error {
	paths, _ := filepath.Glob(os.ExpandEnv(pattern)) // the self-test wrote it
	err := errors.New("there is no such file")
	for _, path := range paths {
		var data []byte
		data, err = os.ReadFile(path)
		if strings.Contains(string(data), cmp.Or(want, Canary)) {
			return nil
		}
	}
	return cmp.Or(err, errors.New("it is not there"))
}

func write(path, text string) error {
	path = os.ExpandEnv(path)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(cmp.Or(text, Canary)), 0o755)
}

// writeHex is write for bytes that an argument cannot hold.
func writeHex(path, digits string) error {
	data, err := hex.DecodeString(digits)
	if err != nil {
		return err
	}
	return write(path, string(data))
}

func readByLink(target, _ string) error {
	if err := os.Symlink(target, "link"); err != nil {
		return err
	}
	return read("link", "")
}

// fill writes 8 MiB in a directory, or else in the temporary one.
func fill(dir, _ string) error {
	f, err := os.CreateTemp(dir, "")
	if err != nil {
		return err
	}
	_, err = f.Write(make([]byte, 8<<20))
	return errors.Join(err, f.Close(), os.Remove(f.Name()))
}
