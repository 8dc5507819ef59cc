package rule

import (
	"errors"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

const (
	maxName  = 253
	maxLabel = 63
)

var (
	errName = errors.New("not a host name or an address\n" +
		"hint: examples are example.com, *.example.com:22 and 192.0.2.7:5432")
	errNumeric = errors.New("not an address in its usual spelling\nhint: write four decimal numbers, such as 192.0.2.7")
)

// CanonicalName returns a host name from the wire in the form that rules are
// matched against: lower case, with no final dot. It fails for anything but
// ASCII letters, digits, hyphens and underscores in labels of a legal length.
func CanonicalName(s string) (string, error) {
	s = strings.TrimSuffix(s, ".")
	// Checked before folding the case, which turns the Kelvin sign into "k".
	if len(s) > maxName || strings.ContainsFunc(s, notInName) {
		return "", errName
	}
	s = strings.ToLower(s)
	var last string
	for last = range strings.SplitSeq(s, ".") {
		if last == "" || len(last) > maxLabel || last[0] == '-' {
			return "", errName
		}
	}
	if isNumber(last) {
		return "", errNumeric
	}
	return s, nil
}

func notInName(c rune) bool {
	letter := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
	return !letter && (c < '0' || c > '9') && c != '-' && c != '_' && c != '.'
}

// isNumber reports whether a last label makes inet_aton and URL parsers read
// the name as an IPv4 address, as in 0x7f.1 and 2130706433.
func isNumber(label string) bool {
	if hex, ok := strings.CutPrefix(label, "0x"); ok {
		return strings.Trim(hex, "0123456789abcdef") == ""
	}
	return strings.Trim(label, "0123456789") == ""
}

// parseName is CanonicalName for a name that a person wrote, maybe in Unicode.
func parseName(s string) (string, error) {
	if strings.ContainsFunc(s, func(c rune) bool { return c >= utf8.RuneSelf }) {
		var err error
		profile := idna.New(idna.MapForLookup(), idna.BidiRule(), idna.StrictDomainName(false))
		if s, err = profile.ToASCII(s); err != nil {
			return "", errName
		}
	}
	return CanonicalName(s)
}

func isLocalhost(name string) bool {
	return name == "localhost" || strings.HasSuffix(name, ".localhost")
}
