// Package doctor finds out what on this machine keeps sandboxes from working,
// or from being as safe as they could be. It changes nothing.
package doctor

import (
	"slices"
)

// Status is how much a finding matters.
type Status string

// The statuses.
const (
	OK Status = "ok"
	// Warning is something that works, but less well than it could.
	Warning Status = "warning"
	// Failure keeps every sandbox from starting.
	Failure Status = "failure"
)

// Finding is the result of one check. Any but a good one has a fix.
type Finding struct {
	Name   string `json:"name"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

// Examine checks the machine, a state directory and the working directory.
func Examine(root string) []Finding {
	return slices.Concat(
		[]Finding{kernel()}, namespaces(),
		[]Finding{seccompFilters(), cgroups(), subordinates(), fuse(), configuration(), data()},
		engines(), leftovers(root), project(),
	)
}
