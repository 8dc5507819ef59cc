// Package record assembles, signs and verifies the record of a run. The format
// is in docs/records.md.
package record

import (
	"time"

	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// Version is the version of the format.
const Version = 2

// The files of a record.
const (
	manifestName  = "manifest.json"
	gateLogName   = "gate.jsonl"
	changesName   = "changes"
	rootName      = "root"
	execsName     = "execs"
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
	// Changes are the workspace's, and RootChanges those anywhere else in an image.
	Changes     []Change `json:"changes"`
	RootChanges []Change `json:"rootChanges,omitzero"`
	Execs       []Exec   `json:"execs,omitzero"`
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

// Exec is a further command that ran in the container.
type Exec struct {
	Command []string `json:"command"`
	// User is UID:GID.
	User     string    `json:"user"`
	Cwd      string    `json:"cwd"`
	Terminal bool      `json:"terminal,omitempty"`
	Started  time.Time `json:"started"`
	// These are absent if nobody saw it end.
	Ended      time.Time `json:"ended,omitzero"`
	ExitStatus *int      `json:"exitStatus,omitempty"`
	Cause      Cause     `json:"cause,omitempty"`
	// Output is the directory of the record that has its stdout and stderr.
	Output string `json:"output"`
}

// Change is a path that differs from the start.
type Change struct {
	Path string `json:"path"`
	// Change is "added", "modified" or "deleted".
	Change string `json:"change"`
	// Type is "file", "directory", "link" or "other".
	Type string `json:"type"`
	Mode string `json:"mode,omitempty"`
	// Owner is UID:GID, in an image with many users.
	Owner  string `json:"owner,omitempty"`
	Target string `json:"target,omitempty"`
	// Omitted says why a file has no copy in the record.
	Omitted string `json:"omitted,omitempty"`
}
