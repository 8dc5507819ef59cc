package gatelog

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"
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
	seen := make(map[string]bool)
	for e, readErr := range Read(r) {
		err = readErr
		if err != nil || e.Allowed() || e.Kind == Control || e.isReverseLookup() {
			continue
		}
		line := escape(e.Kind.subject() + e.describe())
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
	return append(lines, full...), err
}

// isReverseLookup picks out lookups that many programs make and none needs.
func (e Entry) isReverseLookup() bool {
	return e.Kind == DNS && (strings.HasSuffix(e.Host, ".in-addr.arpa") || strings.HasSuffix(e.Host, ".ip6.arpa"))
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
