package store

import (
	"encoding/json"
	"os"
	"path/filepath"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/bytejson"
)

func (r Run) noticesPath() string { return filepath.Join(r.Dir, "notices.jsonl") }

// Note keeps a message for the user, from a process that has no way to show it.
// On a full disk it is lost, which must not stop what it tells of.
func (r Run) Note(notice string) {
	if f, err := os.OpenFile(r.noticesPath(), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600); err == nil {
		_ = bytejson.Encode(f, notice, "")
		f.Close()
	}
}

// Notices returns what was noted.
func (r Run) Notices() (notices []string) {
	f, err := os.Open(r.noticesPath())
	if err != nil {
		return nil
	}
	defer f.Close()
	decoder := json.NewDecoder(f)
	for {
		notice, err := bytejson.Decode[string](decoder)
		if err != nil {
			return notices
		}
		notices = append(notices, notice)
	}
}
