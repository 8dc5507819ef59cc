package keyscan

import (
	"bytes"
	"slices"
	"strings"
)

// exampleMarks are in what authors write in place of a key, and by chance in hardly any key.
var exampleMarks = []string{
	"...", "xxxxx", "00000", "12345", "abcdef", "abc123", "your_", "your-", "_here", "-here",
	"example", "sample", "placeholder", "dummy", "changeme", "redacted", "replace", "fake_", "fake-",
}

// InFile returns the first key in a file, if there is one. Unlike [Find], it passes over a
// plain example, and over a word without both letters and digits.
func InFile(path string, data []byte) (m Match, found bool) {
	if keys := keysIn(path, data); len(keys) > 0 {
		return keys[0], true
	}
	return Match{}, false
}

// Blank returns a file without the keys that [InFile] would find, and reports whether it had any.
func Blank(path string, data []byte) (_ []byte, found bool) {
	if len(bytes.TrimSpace(candidateLines(narrow(data)))) == 0 { // which spares reading the rules
		return data, false
	}
	keys := keysIn(path, data)
	for _, m := range keys {
		if m.Line == 0 || !bytes.Contains(data, []byte(m.Secret)) { // as in UTF-16
			return nil, true
		}
	}
	for _, m := range keys {
		data = bytes.ReplaceAll(data, []byte(m.Secret), []byte(redacted))
	}
	return data, len(keys) > 0
}

func keysIn(path string, data []byte) []Match {
	const start = 8000 // in which git looks for a NUL too
	if data = narrow(data); slices.Contains(data[:min(len(data), start)], 0) {
		data = nil // it is no text, but its name may tell
	}
	return slices.DeleteFunc(Find(path, candidateLines(data)), func(m Match) bool { return m.Line != 0 && isExample(m) })
}

func isExample(m Match) bool {
	const shortestPrivateKey = 100 // with its armour
	if strings.HasPrefix(m.Secret, "-----") {
		return len(m.Secret) < shortestPrivateKey || strings.Contains(m.Secret, "...")
	}
	return !hasMixedWord([]byte(m.Secret)) || containsAny(strings.ToLower(m.Secret), exampleMarks)
}

// candidateLines empties the lines that can have no part in a key. The rules take seconds for a megabyte.
func candidateLines(data []byte) (kept []byte) {
	isContext := func(line []byte) bool {
		return slices.ContainsFunc([]string{"-----", "curl"}, func(s string) bool { return bytes.Contains(line, []byte(s)) })
	}
	// A name may stand on the line before its value.
	var previous []byte
	wasKept := false
	for line := range bytes.Lines(data) {
		isKept := hasMixedWord(line) || isContext(line)
		if isKept || wasKept {
			kept = append(kept, previous...)
		} else if previous != nil {
			kept = append(kept, '\n')
		}
		previous, wasKept = line, isKept
	}
	if wasKept {
		kept = append(kept, previous...)
	}
	return kept
}

// hasMixedWord reports whether a text has a word of some length with a letter in it, and a digit or both cases.
func hasMixedWord(text []byte) bool {
	const shortest, manyCapitals = 8, 6
	var length, lower, upper, digits int
	for _, c := range text {
		switch {
		case 'a' <= c && c <= 'z':
			lower++
		case 'A' <= c && c <= 'Z':
			upper++
		case '0' <= c && c <= '9':
			digits++
		case strings.IndexByte("_-+/.=!@#%^&*", c) < 0:
			length, lower, upper, digits = 0, 0, 0, 0
			continue
		}
		length++
		if length >= shortest && (digits > 0 && lower+upper > 0 || min(lower, upper) >= manyCapitals) {
			return true
		}
	}
	return false
}
