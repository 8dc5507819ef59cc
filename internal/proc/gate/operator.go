package gate

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate"
)

// changesName is in the history of the run that started an engine's gate.
const changesName = "changes.json"

// changes is the sum of what an operator has done to a gate's rules.
type changes struct {
	Version int `json:"version"`
	netgate.Change
}

func readChanges(runDir string) (netgate.Change, error) {
	c, err := files.ReadJSON[changes](filepath.Join(runDir, changesName))
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return c.Change, err
}

func writeChanges(runDir string, c netgate.Change) error {
	if err := os.MkdirAll(runDir, 0o700); err != nil { // a gate can outlive that history
		return err
	}
	return files.WriteJSON(filepath.Join(runDir, changesName), changes{1, c})
}

// Override is [Change] for an engine's gate, where an operator's change must outlast those of the policy.
func Override(lease string, c netgate.Change) (o Outcome, err error) {
	err = updateState(lease, func(info leaseInfo, _ *netnsState) error {
		if o, err = Change(lease, c); err != nil {
			return err
		}
		before, err := readChanges(filepath.Dir(info.Log))
		if err != nil {
			return err
		}
		return writeChanges(filepath.Dir(info.Log), before.Then(c))
	})
	return o, err
}

// resume gives a run that an engine has restarted the log of its earlier gate, and returns
// what the operator took away from that gate. What was granted to it ends with it.
func resume(r *store.Run) (taken netgate.Change, err error) {
	for _, earlier := range r.Earlier() {
		_ = os.Link(earlier.GateLog(), r.GateLog()) // it may have had no gate; the newest that had one wins
		if !files.Exists(filepath.Join(earlier.Dir, changesName)) {
			continue
		}
		if taken, err = readChanges(earlier.Dir); err != nil {
			return taken, err
		}
		taken.Allow = nil
		return taken, writeChanges(r.Dir, taken)
	}
	return taken, nil
}
