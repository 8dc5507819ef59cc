package lab

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

// Result is how a command ended. Its checks chain, and a failed one prints all of it.
type Result struct {
	Stdout, Stderr string
	Status         int // as a shell reports it: 128+N for signal N

	t    testing.TB
	args []string
}

// String returns the command, its status and its output.
func (r Result) String() string {
	return fmt.Sprintf("%q\nstatus: %d\nstdout: %s\nstderr: %s", r.args, r.Status, r.Stdout, r.Stderr)
}

// OK ends the test unless the status is 0.
func (r Result) OK() Result {
	r.t.Helper()
	return r.Exits(0)
}

// Exits ends the test unless the status is the given one.
func (r Result) Exits(status int) Result {
	r.t.Helper()
	if r.Status != status {
		r.t.Fatalf("want status %d from %v", status, r)
	}
	return r
}

// Fails ends the test unless the command ran and failed. A sandbox that never
// started has refused nothing that its command would have tried.
func (r Result) Fails() Result {
	r.t.Helper()
	if r.Status == 0 || r.neverStarted() {
		r.t.Fatalf("want the command to run and fail in %v", r)
	}
	return r
}

// NeverStarts ends the test unless the start was refused. It is for engines,
// which differ in the status that they give for that; elsewhere use Exits.
func (r Result) NeverStarts() Result {
	r.t.Helper()
	if !r.neverStarted() {
		r.t.Fatalf("want a refused start from %v", r)
	}
	return r.Prints("")
}

// neverStarted knows the statuses that the runtime, engines and shells give in
// place of a command's own.
func (r Result) neverStarted() bool {
	const ownError, notFound, dockerError, execError = 125, 127, 128, 255
	words := r.args
	if len(words) == 3 && words[1] == "-c" {
		words = strings.Fields(words[2])
	}
	isExec := len(words) > 1 && words[1] == "exec" // ours, or an engine's
	return r.Status >= ownError && r.Status <= notFound ||
		isExec && (r.Status == execError || words[0] == "docker" && r.Status == dockerError)
}

// Prints checks the whole of standard output.
func (r Result) Prints(want string) Result {
	r.t.Helper()
	if r.Stdout != want {
		r.t.Errorf("want stdout %q from %v", want, r)
	}
	return r
}

// Shows checks that standard output holds each part.
func (r Result) Shows(parts ...string) Result {
	r.t.Helper()
	return r.holds("stdout", r.Stdout, parts)
}

// Says checks that standard error holds each part.
func (r Result) Says(parts ...string) Result {
	r.t.Helper()
	return r.holds("stderr", r.Stderr, parts)
}

func (r Result) holds(name, text string, parts []string) Result {
	r.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			r.t.Errorf("want %q on %s from %v", part, name, r)
		}
	}
	return r
}

// Omits checks that neither output holds any of the parts.
func (r Result) Omits(parts ...string) Result {
	r.t.Helper()
	for _, part := range parts {
		if strings.Contains(r.Stdout, part) || strings.Contains(r.Stderr, part) {
			r.t.Errorf("want no %q from %v", part, r)
		}
	}
	return r
}

// Decode parses standard output as JSON into v.
func (r Result) Decode(v any) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.Stdout), v); err != nil {
		r.t.Fatalf("%v in the output of %v", err, r)
	}
}
