// Package record assembles, signs and verifies the record of a run. The format
// is in docs/records.md.
package record

import (
	"time"

	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// Version is the version of the format.
const Version = 1

// The files of a record.
const (
	manifestName  = "manifest.json"
	gateLogName   = "gate.jsonl"
	changesName   = "changes"
	sumsName      = "SHA256SUMS"
	signatureName = sumsName + ".sig"
)

// Manifest describes a run.
type Manifest struct {
	Version int       `json:"version"`
	Runtime string    `json:"runtime"`
	ID      string    `json:"id"`
	Door    spec.Door `json:"door"`
	Command []string  `json:"command"`
	// Policy has the mode and the limits that were in force.
	Policy  spec.Policy `json:"policy"`
	Image   *Image      `json:"image,omitempty"`
	Started time.Time   `json:"started"`
	Ending
	Changes []Change `json:"changes"`
	// Incomplete says what the record lacks, and why.
	Incomplete []string `json:"incomplete"`
	// Signer is the public key, as ssh-keygen writes it.
	Signer string `json:"signer"`
}

// Image names the root file system.
type Image struct {
	Ref    string `json:"ref"`
	Digest string `json:"digest"`
}

// Ending is how a run ended, and what it used.
type Ending struct {
	Ended      time.Time `json:"ended"`
	ExitStatus int       `json:"exitStatus"`
	Cause      Cause     `json:"cause"`
	// PeakMemory is in bytes.
	PeakMemory uint64  `json:"peakMemory,omitempty"`
	CPUSeconds float64 `json:"cpuSeconds,omitempty"`
	// UsageFrom is "cgroup", or "rusage" where there was none, or "" if neither is known.
	UsageFrom string `json:"usageFrom"`
}

// Cause is why a run ended.
type Cause string

// The causes.
const (
	Exited      Cause = "exit"
	Signalled   Cause = "signal"
	TimedOut    Cause = "timeout"
	OutOfMemory Cause = "out-of-memory"
	// Killed is a run that was ended from outside, with no word from within.
	Killed Cause = "killed"
)

// Change is a path of the workspace that differs from the start.
type Change struct {
	Path string `json:"path"`
	// Change is "added", "modified" or "deleted".
	Change string `json:"change"`
	// Type is "file", "directory", "link" or "other".
	Type   string `json:"type"`
	Mode   string `json:"mode,omitempty"`
	Target string `json:"target,omitempty"`
	// Omitted says why a file has no copy in the record.
	Omitted string `json:"omitted,omitempty"`
}
