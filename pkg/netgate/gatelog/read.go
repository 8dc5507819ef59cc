package gatelog

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"
	"time"
)

const (
	maxLine     = 64 << 10
	maxRefusals = 20
)

// Read yields the entries of a log, and ends after the first error. A last
// line with no newline, which the gate may still be writing, is left out.
func Read(r io.Reader) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		lines := bufio.NewReaderSize(r, maxLine)
		for n := 1; ; n++ {
			e, err := readEntry(lines)
			if errors.Is(err, io.EOF) {
				return
			}
			if err != nil {
				yield(Entry{}, fmt.Errorf("gate log, line %d: %w", n, err))
				return
			}
			if !yield(e, nil) {
				return
			}
		}
	}
}

func readEntry(lines *bufio.Reader) (e Entry, err error) {
	line, err := lines.ReadSlice('\n')
	if err != nil {
		return e, err
	}
	if err := json.Unmarshal(line, &e); err != nil {
		return e, err
	}
	if e.Version != Version {
		return e, fmt.Errorf("format version %d, where this program reads version %d", e.Version, Version)
	}
	return e, nil
}

// Refusals sums up a log for a person: what was refused, why, and the flag
// that would allow it. The lines are distinct, few, and safe for a terminal.
// On an error it also returns the lines gathered so far.
func Refusals(r io.Reader) (lines []string, err error) {
	var full []string
	var unlisted string // a name whose lookup a rule would allow
	seen := make(map[string]bool)
	for e, readErr := range Read(r) {
		err = readErr
		if err != nil || !e.IsRefusal() {
			continue
		}
		if e.Kind == DNS && e.Fix != "" && !strings.HasPrefix(e.Host, "_") { // which names no host
			unlisted = cmp.Or(unlisted, e.Fix)
		}
		line := e.Sentence()
		switch {
		case e.Kind == Full:
			full = []string{line}
		case !seen[line]:
			seen[line] = true
			if len(lines) < maxRefusals {
				lines = append(lines, line)
			}
		}
	}
	if rest := len(seen) - len(lines); rest > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", rest))
	}
	lines = append(lines, full...)
	if unlisted != "" {
		// A refused lookup ends the client before it has shown its port.
		lines = append(lines, escape("hint: a name alone opens ports 80 and 443; for ssh, write "+unlisted+":22"))
	}
	return lines, err
}

// IsRefusal reports whether e is a refusal that a person should hear of.
func (e Entry) IsRefusal() bool { return !e.Allowed() && e.Kind != Control && !e.IsIdleLookup() }

// Sentence says in printable ASCII what e is about, its grounds and its fix.
func (e Entry) Sentence() string { return escape(e.Kind.subject() + e.describe()) }

// IsIdleLookup picks out lookups that many programs make and none needs: reverse
// ones, and apt's for SRV records.
func (e Entry) IsIdleLookup() bool {
	reverse := strings.HasSuffix(e.Host, ".in-addr.arpa") || strings.HasSuffix(e.Host, ".ip6.arpa")
	service := strings.HasPrefix(e.Host, "_http._tcp.") || strings.HasPrefix(e.Host, "_https._tcp.")
	return e.Kind == DNS && (reverse || service)
}

// RepeatsLookup reports whether e is the lookup before it once more, as when a client asks for A and for AAAA.
func (e Entry) RepeatsLookup(before Entry) bool {
	isSoon := e.Time.Sub(before.Time) < time.Second
	before.Time = e.Time
	return e.Kind == DNS && isSoon && e == before
}

func (k Kind) subject() string {
	switch k {
	case DNS:
		return "lookup of "
	case Connect, HostPort:
		return "connection to "
	case UDP:
		return "UDP to "
	case SNI:
		return "TLS handshake for "
	case Host:
		return "HTTP request for "
	case Request:
		return "request "
	}
	return ""
}
