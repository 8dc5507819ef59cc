package rule

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
)

// parts is a rule or a target, taken apart but not yet checked.
type parts struct {
	host string // with its "/BITS" if it is a prefix
	port string
	path string
}

// split takes apart HOST[:PORT][/PATH], PREFIX[:PORT] or a URL. net/url and
// net.SplitHostPort cannot: they know neither prefixes nor the port "*".
func split(s string) (parts, error) {
	scheme, rest, isURL := strings.Cut(s, "://")
	if !isURL {
		return splitBare(s)
	}
	authority, path := cutPath(rest)
	if user, host, ok := strings.Cut(authority, "@"); ok {
		if strings.Contains(user, ":") {
			return parts{}, errors.New("the URL holds a password\nhint: give its host and port alone")
		}
		authority = host
	}
	p, err := splitPort(authority)
	if err != nil {
		return parts{}, err
	}
	p.path = path
	if p.port == "" {
		p.port, err = schemePort(scheme)
	}
	return p, err
}

func splitBare(s string) (parts, error) {
	if host, rest, ok := strings.Cut(s, "]"); ok && s[0] == '[' {
		port, path := cutPath(rest)
		if port != "" || len(path) < 2 || !isDigit(path[1]) {
			p, err := splitPort(host + "]" + port)
			p.path = path
			return p, err
		}
		s = host + path // [2001:db8::]/32, as some tools write it
	}
	if addr, rest, ok := strings.Cut(s, "/"); ok && !strings.Contains(rest, "]") {
		addr = strings.TrimPrefix(addr, "[")
		if _, err := netip.ParseAddr(addr); err == nil && rest != "" && isDigit(rest[0]) {
			p, err := splitPort(rest)
			p.host = addr + "/" + p.host
			return p, err
		}
	}
	if strings.HasPrefix(s, "[") {
		return splitPort(s)
	}
	authority, path := cutPath(s)
	p, err := splitPort(authority)
	p.path = path
	return p, err
}

func cutPath(s string) (authority, path string) {
	if i := strings.IndexAny(s, "/?#"); i >= 0 {
		return s[:i], s[i:]
	}
	return s, ""
}

func splitPort(s string) (parts, error) {
	var p parts
	var hasPort bool
	switch {
	case strings.HasPrefix(s, "["):
		host, rest, closed := strings.Cut(s[1:], "]")
		p.host = host
		p.port, hasPort = strings.CutPrefix(rest, ":")
		if !closed || !strings.Contains(host, ":") || (rest != "" && !hasPort) {
			return parts{}, errors.New("misplaced brackets\n" +
				"hint: they enclose an IPv6 address, as in [2001:db8::1]:443")
		}
	case strings.Count(s, ":") > 1:
		p.host = s
	default:
		p.host, p.port, hasPort = strings.Cut(s, ":")
	}
	if hasPort && p.port == "" {
		return parts{}, errors.New("no port follows the colon")
	}
	return p, nil
}

func schemePort(scheme string) (string, error) {
	switch strings.ToLower(scheme) {
	case "http", "ws":
		return "80", nil
	case "https", "wss":
		return "443", nil
	case "ssh":
		return "22", nil
	case "git":
		return "9418", nil
	}
	return "", fmt.Errorf("the port of scheme %q is not known\nhint: write HOST:PORT", scheme)
}

func parsePort(s string) (uint16, error) {
	n, err := strconv.ParseUint(s, 10, 16)
	if err != nil || n == 0 {
		return 0, errors.New("the port is not a number from 1 to 65535")
	}
	return uint16(n), nil
}

// redact hides the credentials and the query of a pasted URL from an error.
func redact(s string) string {
	scheme, rest, isURL := strings.Cut(s, "://")
	if !isURL {
		s, _, _ = strings.Cut(s, "?")
		return s
	}
	if i := strings.LastIndex(rest, "@"); i >= 0 {
		rest = "..." + rest[i:]
	}
	if before, _, ok := strings.Cut(rest, "?"); ok {
		rest = before + "?..."
	}
	return scheme + "://" + rest
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }
