package store

import (
	"encoding/json"
	"os"
	"path/filepath"
)

func (r Run) noticesPath() string { return filepath.Join(r.Dir, "notices.jsonl") }

// Note keeps a message for the user, from a process that has no way to show it.
// On a full disk it is lost, which must not stop what it tells of.
func (r Run) Note(notice string) {
	if f, err := os.OpenFile(r.noticesPath(), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600); err == nil {
		_ = json.NewEncoder(f).Encode(notice)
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
	var notice string
	for decoder := json.NewDecoder(f); decoder.Decode(&notice) == nil; {
		notices = append(notices, notice)
	}
	return notices
}
