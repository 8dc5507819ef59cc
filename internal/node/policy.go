package node

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

// policyFile is the runtime's configuration. A file that was there before the agent is kept beside it.
type policyFile string

const nodePolicy policyFile = "/etc/aisb/config.toml"

// mark exists while the file is the agent's.
func (f policyFile) mark() string     { return string(f) + ".from-aisb-node" }
func (f policyFile) original() string { return string(f) + ".before-aisb-node" }

func (f policyFile) isOurs() bool { return files.Exists(f.mark()) && files.Exists(string(f)) }

func (f policyFile) holds(text string) bool {
	data, err := os.ReadFile(string(f))
	return err == nil && string(data) == text && f.isOurs()
}

// write replaces the file in one step, so that no container starts under none or under half of one.
func (f policyFile) write(text string) error {
	path := string(f)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if !files.Exists(f.mark()) {
		err := os.Link(path, f.original())
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrExist) {
			return err
		}
		if err := files.Replace(f.mark(), nil, 0o644); err != nil {
			return err
		}
	}
	return files.Replace(path, []byte(text), 0o644)
}

// remove puts back what was there before. It can be repeated.
func (f policyFile) remove() error {
	if !files.Exists(f.mark()) {
		return nil
	}
	// The mark goes first, so that a second call cannot take the original for ours.
	if err := os.Remove(f.mark()); err != nil {
		return err
	}
	if files.Exists(f.original()) {
		return os.Rename(f.original(), string(f))
	}
	return os.RemoveAll(string(f))
}
