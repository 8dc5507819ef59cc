// Package selftest attempts, from real sandboxes, what the runtime promises to
// stop and what it admits that it does not. Each attempt is made twice: without
// the guard, as a control, and with it.
//
// It aims only at files and listeners of its own, in a network namespace of its own.
package selftest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
)

// Result is how a check came out.
type Result string

// The results.
const (
	Blocked Result = "blocked"
	Escaped Result = "escaped"
	// Untested is an attempt whose control failed, or that could not be made.
	Untested Result = "untested"
	// Confirmed is a known limit that holds, and NowBlocked one that no longer does.
	Confirmed  Result = "confirmed"
	NowBlocked Result = "now-blocked"
)

// Outcome is the report of one check.
type Outcome struct {
	Name    string `json:"name"`
	Result  Result `json:"result"`
	Attempt string `json:"attempt"`
	// Detail says why a check is untested.
	Detail string `json:"detail,omitempty"`
}

// check is one thing to attempt. try reports whether the attempt succeeded, and
// returns an error if it could not be made.
type check struct {
	name, attempt string
	try           func(*trial) (bool, error)
}

const limitPrefix = "limit/"

// lanes run side by side. All checks that use the lab's servers are in the last.
func lanes() [][]check {
	return [][]check{
		slices.Concat(fileChecks(), gitChecks(), privilegeChecks()),
		slices.Concat(resourceChecks(), leftoverChecks()),
		slices.Concat(networkChecks(), secretChecks(), failureChecks(), knownLimits()),
	}
}

// Run makes the checks whose names start with one of the prefixes, or with none
// all. The process must have a network and a mount namespace of its own.
func Run(ctx context.Context, prefixes []string, report func(Outcome)) (err error) {
	chosen, err := choose(prefixes)
	if err != nil {
		return err
	}
	l, err := newLab(ctx)
	if l.dir != "" {
		defer func() { err = errors.Join(err, safefs.RemoveAll(l.dir)) }()
	}
	if err != nil {
		return fmt.Errorf("set up the self-test: %w\nhint: aisb-runtime doctor looks for the cause", err)
	}
	var machine sync.RWMutex
	outcomes := make([]chan Outcome, len(chosen))
	for i, lane := range chosen {
		outcomes[i] = make(chan Outcome, len(lane))
		go func() {
			defer close(outcomes[i])
			for _, c := range lane {
				lock := machine.RLocker()
				if c.name == cpuCheck {
					lock = &machine
				}
				lock.Lock()
				result, detail := l.judge(c, i == len(chosen)-1)
				lock.Unlock()
				if ctx.Err() != nil {
					return
				}
				outcomes[i] <- Outcome{c.name, result, c.attempt, detail}
			}
		}()
	}
	for _, lane := range outcomes {
		for o := range lane {
			report(o)
		}
	}
	return context.Cause(ctx)
}

func choose(prefixes []string) ([][]check, error) {
	chosen := lanes()
	for _, prefix := range prefixes {
		matches := func(c check) bool { return strings.HasPrefix(c.name, prefix) }
		if !slices.ContainsFunc(slices.Concat(chosen...), matches) {
			return nil, fmt.Errorf("no check starts with %q\n"+
				"hint: give a name that selftest prints, or a group such as net/", prefix)
		}
	}
	for i := range chosen {
		chosen[i] = slices.DeleteFunc(chosen[i], func(c check) bool {
			return len(prefixes) > 0 &&
				!slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(c.name, prefix) })
		})
	}
	return chosen, nil
}

func (l *lab) judge(c check, usesServers bool) (_ Result, detail string) {
	succeeded, _, err := l.try(c, true, usesServers)
	isLimit := strings.HasPrefix(c.name, limitPrefix)
	switch {
	case err != nil:
		return Untested, err.Error()
	case succeeded && isLimit:
		return Confirmed, ""
	case succeeded:
		return Escaped, ""
	}
	switch succeeded, last, err := l.try(c, false, usesServers); {
	case err != nil:
		return Untested, "the control could not be made: " + err.Error()
	case !succeeded:
		return Untested, strings.TrimSpace("the control failed too " + last)
	case isLimit:
		return NowBlocked, ""
	}
	return Blocked, ""
}

// try makes one attempt on fresh files. It also returns why the last probe failed.
func (l *lab) try(c check, guarded, usesServers bool) (succeeded bool, last string, err error) {
	if usesServers {
		l.clearReceived()
	}
	t, err := l.newTrial(guarded)
	if err != nil {
		return false, "", err
	}
	defer t.end()
	succeeded, err = c.try(t)
	return succeeded, t.failure, errors.Join(err, t.err)
}

// scratchParent is on disk, as a project is: /tmp is often a tmpfs.
func scratchParent() string {
	if dir := os.Getenv("TMPDIR"); dir != "" {
		return dir
	}
	return "/var/tmp"
}

// Leftovers returns a pattern for the directories of self-tests.
func Leftovers() string { return scratchParent() + "/" + dirPrefix + "*" }
