package store

import (
	"encoding/json"
	"os"
	"path/filepath"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/bytejson"
)

// Event is something for the user to read.
type Event struct {
	Text    string
	Warning bool
}

// Inform reports a text if this process has a user to read it.
func (r *Run) Inform(text string) {
	if r.Report != nil {
		r.Report(Event{Text: text})
	}
}

// Warn reports a warning, or notes it if this process has no user.
func (r *Run) Warn(text string) {
	if r.Report == nil {
		r.Note(text)
		return
	}
	r.Report(Event{Text: text, Warning: true})
}

func (r *Run) noticesPath() string { return filepath.Join(r.Dir, "notices.jsonl") }

// Note keeps a warning for the end of the run, and for delete and inspect, to show.
// On a full disk it is lost, which must not stop what it tells of.
func (r *Run) Note(notice string) {
	if f, err := os.OpenFile(r.noticesPath(), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600); err == nil {
		_ = bytejson.Encode(f, notice, "")
		f.Close()
	}
}

// Notices returns what was noted.
func (r *Run) Notices() (notices []string) {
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
