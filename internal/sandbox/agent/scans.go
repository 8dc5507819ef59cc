package agent

import (
	"maps"
	"os"
	"path/filepath"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/pkg/keyscan"
	"github.com/aisb-runtime/aisb-runtime/pkg/seed"
)

// scanCache keeps an agent's [seed.Scans] between runs, where no sandbox can reach them.
type scanCache struct {
	// Rules is the version of those that were applied.
	Rules string     `json:"rules"`
	Scans seed.Scans `json:"scans"`
}

// scanVersion changes with the rules. Raise its number when the search itself changes.
func scanVersion() string { return keyscan.Version() + "-2" }

func scanCachePath(agent string) string { return filepath.Join(host.DataDir(), "scans", agent+".json") }

func readScans(agent string) seed.Scans {
	cache, err := files.ReadJSON[scanCache](scanCachePath(agent))
	if err != nil || cache.Rules != scanVersion() {
		return nil
	}
	return cache.Scans
}

// noteScans has the run save a bridge's scans, if they are new.
func (d *Defaults) noteScans(before, now seed.Scans) {
	if !maps.Equal(before, now) {
		d.newScans = now
	}
}

// saveScans can fail at no cost but the next start's time.
func (d *Defaults) saveScans() {
	if path := scanCachePath(d.Agent); d.newScans != nil && os.MkdirAll(filepath.Dir(path), 0o700) == nil {
		_ = files.WriteJSON(path, scanCache{scanVersion(), d.newScans})
	}
}
