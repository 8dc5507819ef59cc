package rule

import (
	"errors"
	"strings"
)

// Secret says where the value of a variable may be sent. It holds no value.
type Secret struct {
	Name string
	To   Target
	// Clear says that it may also travel without TLS.
	Clear bool
	// Tokens says that the host issues tokens of its own, so that it may be sent other credentials.
	Tokens bool
}

const tokensSuffix = "+tokens"

// ParseSecret reads NAME=HOST[:PORT] or NAME=URL, with perhaps +tokens after it. Its errors repeat
// nothing, since a value may have been written in the place of the host.
func ParseSecret(s string) (Secret, error) {
	name, host, _ := strings.Cut(strings.TrimSpace(s), "=")
	host, tokens := strings.CutSuffix(host, tokensSuffix)
	odd := func(r rune) bool { return r != '_' && (r < '0' || r > '9') && (r|0x20 < 'a' || r|0x20 > 'z') }
	p, _ := split(host) // parseTarget reports the error
	to, err := parseTarget(host)
	if name == "" || strings.ContainsFunc(name, odd) || err != nil || len(p.path) > 1 {
		return Secret{}, errors.New("not NAME=HOST\n" +
			"hint: export the value as NAME, and name one host without a wildcard or a path, " +
			"as in TOKEN=api.example.com")
	}
	scheme, _, isURL := strings.Cut(strings.ToLower(host), "://")
	return Secret{name, to.endpoint(), scheme == "http" || !isURL && to.IsLoopback(), tokens}, nil
}

// endpoint gives one spelling to the targets that mean the same server.
func (t Target) endpoint() Target {
	switch {
	case t.IsLoopback():
		return Target{Name: "localhost", Port: t.Port}
	case t.Name != "":
		return Target{Name: t.Name, Port: t.Port}
	}
	return t
}

// Same reports whether t and o name the same host and port.
func (t Target) Same(o Target) bool { return t.endpoint() == o.endpoint() }

// String returns the spelling that ParseSecret accepts.
func (s Secret) String() string {
	scheme, suffix := "https://", ""
	if s.Clear {
		scheme = "http://"
	}
	if s.Tokens {
		suffix = tokensSuffix
	}
	return s.Name + "=" + scheme + s.To.String() + suffix
}

// MarshalText implements [encoding.TextMarshaler].
func (s Secret) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (s *Secret) UnmarshalText(text []byte) (err error) {
	*s, err = ParseSecret(string(text))
	return err
}
