package guard

import (
	"os"
	"path/filepath"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/audit"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
)

// jobV1 is the guard.json of a container of state version 1. Its monitor removes it after its last check.
type jobV1 struct {
	Trees     []string          `json:"trees"`
	Unguarded []string          `json:"unguarded"`
	Started   int64             `json:"started"`
	Configs   map[string][]byte `json:"configs"`
}

// FinishV1 checks the project of such a container, if its monitor was killed before it could.
func FinishV1(r *store.Run) {
	file := filepath.Join(r.StateDir(), "guard.json")
	old, _ := files.ReadJSON[jobV1](file) // then there is nothing to check
	if old.Configs == nil {
		old.Configs = map[string][]byte{}
	}
	for _, tree := range old.Trees {
		if c, err := git.NewContext(tree, os.Getenv("HOME")); err == nil { // or else the host has removed it
			job := audit.Job{Context: c, Unguarded: old.Unguarded, Started: old.Started, Boot: audit.BootID()}
			job.Accepted = old.Configs
			audit.New(job, r.Note).Finish()
		}
	}
	_ = os.Remove(file) // to check again does no harm
}
