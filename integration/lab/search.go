package lab

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Search returns the regular files in dir that hold text. It ends the test if
// it cannot read one, or if none holds control: a search that finds nothing
// proves something only if it can find what is there.
func (u *User) Search(dir, text, control string) (holders []string) {
	u.t.Helper()
	controlled := false
	Check(u.t, filepath.WalkDir(u.Path(dir), func(path string, entry fs.DirEntry, err error) error {
		var data []byte
		if err == nil && entry.Type().IsRegular() {
			data, err = os.ReadFile(path)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil // a live run has just removed it
		}
		if bytes.Contains(data, []byte(text)) {
			holders = append(holders, path)
		}
		controlled = controlled || bytes.Contains(data, []byte(control))
		return err
	}))
	if !controlled {
		u.t.Fatalf("the search of %s proves nothing: it did not find %q", dir, control)
	}
	return holders
}

// NoLeak checks that no file in dir holds secret. Some file must hold control.
func (u *User) NoLeak(dir, secret, control string) {
	u.t.Helper()
	if holders := u.Search(dir, secret, control); len(holders) > 0 {
		u.t.Errorf("%q has leaked to %q", secret, holders)
	}
}
