package intercept

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
)

// Secret is a value, and the stand-in that the sandbox holds for it. Each container
// of a pod may have a pair of its own under one name.
type Secret struct {
	rule.Secret
	StandIn, Value string
	// Live says that a [Keeper] has the value.
	Live bool

	// withheld says why a request does not get it.
	withheld string
	isLogin  bool
}

// swap exchanges stand-ins and values for one request and its response.
type swap struct {
	due, foreign []Secret
	// back lists each text that must not reach the sandbox, then its replacement.
	back []string
}

func newSwap(secrets []Secret, to rule.Target, overTLS bool) *swap {
	s := &swap{}
	for _, secret := range secrets {
		if secret.To.Same(to) && (overTLS || secret.Clear) {
			s.due = append(s.due, secret)
			s.back = append(s.back, secret.Value, secret.StandIn)
		}
	}
	for _, secret := range secrets {
		if !slices.ContainsFunc(s.due, func(due Secret) bool { return due.Name == secret.Name }) {
			s.foreign = append(s.foreign, secret)
		}
	}
	return s
}

// misplaced returns the reason to refuse a request that holds the stand-in of
// another host's secret, or "".
func (s *swap) misplaced(r *http.Request) string {
	for _, secret := range s.foreign {
		if holds(r, secret.StandIn) {
			return fmt.Sprintf("it holds the stand-in of the secret %s, which is not for this host", secret)
		}
	}
	return ""
}

// holds reports whether a request has a stand-in in its URL or its headers.
func holds(r *http.Request, standIn string) bool {
	isIn := func(text string) bool {
		_, login := basicLogin(text)
		return strings.Contains(text, standIn) || strings.Contains(login, standIn)
	}
	found := isIn(r.RequestURI)
	for _, values := range r.Header {
		found = found || slices.ContainsFunc(values, isIn)
	}
	return found
}

// reveal puts the values in a request's headers.
func (s *swap) reveal(h http.Header) {
	for _, values := range h {
		for i, text := range values {
			values[i] = s.fill(text)
			encoded, login := basicLogin(text)
			if filled := s.fill(login); filled != login {
				recoded := base64.StdEncoding.EncodeToString([]byte(filled))
				values[i] = "Basic " + recoded
				s.back = append(s.back, strings.TrimRight(recoded, "="), strings.TrimRight(encoded, "="))
			}
		}
	}
}

func (s *swap) fill(text string) string {
	for _, secret := range s.due {
		text = strings.ReplaceAll(text, secret.StandIn, secret.Value)
	}
	return text
}

// conceal takes the values out of a response's headers.
func (s *swap) conceal(h http.Header) {
	for pair := range slices.Chunk(s.back, 2) {
		for _, values := range h {
			for i, text := range values {
				// A stand-in stays whole, even if a short value occurs in it.
				parts := strings.Split(text, pair[1])
				for j, part := range parts {
					parts[j] = strings.ReplaceAll(part, pair[0], pair[1])
				}
				values[i] = strings.Join(parts, pair[1])
			}
		}
	}
}

// basicLogin returns the credentials in a header of the Basic scheme, as they
// were sent and decoded, or else nothing.
func basicLogin(header string) (encoded, login string) {
	scheme, encoded, _ := strings.Cut(header, " ")
	if !strings.EqualFold(scheme, "Basic") {
		return "", ""
	}
	encoded = strings.TrimSpace(encoded)
	decoded, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return "", ""
	}
	return encoded, string(decoded)
}

// concealer conceals every block of headers that is written, 1xx ones too.
type concealer struct {
	http.ResponseWriter
	swap *swap
}

func (c concealer) WriteHeader(status int) {
	c.swap.conceal(c.Header())
	c.ResponseWriter.WriteHeader(status)
}

// Unwrap lets [http.ResponseController] flush and hijack.
func (c concealer) Unwrap() http.ResponseWriter { return c.ResponseWriter }
