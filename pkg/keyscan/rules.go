// Package keyscan finds keys that are written out in a text. Files are held to gitleaks' rules and
// a few of our own. A command or a setting has no examples in it, so [InCommand] can suspect more.
package keyscan

import (
	"bytes"
	"cmp"
	_ "embed"
	"fmt"
	"hash/crc32"
	"math"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/pelletier/go-toml/v2"
	gitleaks "github.com/zricethezav/gitleaks/v8/config"

	"github.com/aisb-runtime/aisb-runtime/pkg/internal/lazyregexp"
)

// ruleSet is gitleaks' default configuration. We take only its text: every
// process of this binary would pay for the init of gitleaks' own engine.
type ruleSet struct {
	Title, MinVersion string
	Allowlist         allowlist
	Rules             []rule
}

type rule struct {
	ID, Description string
	// A rule with a Path and no Regex objects to the file as such.
	Path, Regex pattern
	// Keywords spare us the Regex in a text that has none of them.
	Keywords    []string
	SecretGroup int
	Entropy     float64
	Allowlists  []allowlist

	isGeneric bool
}

// allowlist describes matches that are not secrets.
type allowlist struct {
	Description, Condition, RegexTarget string
	Paths, Regexes                      []pattern
	Stopwords                           []string
}

// pattern is compiled only for a text that has its rule's keywords.
type pattern func() *regexp.Regexp

func (p *pattern) UnmarshalText(text []byte) error {
	*p = lazyregexp.New(string(text))
	return nil
}

// Match is one place where a rule applies. Only Rule and Line may be shown.
type Match struct {
	Rule string
	// Line is 0 if the rule objects to the file's name.
	Line   int
	Secret string

	text, wholeLine string
}

// Waiver says, anywhere in a line, that it holds no real secret.
const Waiver = "gitleaks:allow"

// genericRule matches much that a more exact rule also names, and so do our own.
const genericRule = "generic-api-key"

//go:embed own.toml
var ownRules string

// Version changes when the rules do.
func Version() string {
	return fmt.Sprintf("%x", crc32.ChecksumIEEE([]byte(gitleaks.DefaultConfig+ownRules)))
}

var rules = sync.OnceValue(func() *ruleSet {
	set := parseRules(gitleaks.DefaultConfig)
	i := slices.IndexFunc(set.Rules, func(r rule) bool { return r.ID == genericRule })
	set.Rules[i].isGeneric = true
	for _, r := range parseRules(ownRules).Rules {
		r.isGeneric = true
		set.Rules = append(set.Rules, r)
	}
	return set
})

// parseRules panics at a field that we do not know, which would be a rule that we apply wrongly.
func parseRules(text string) (set *ruleSet) {
	if err := toml.NewDecoder(strings.NewReader(text)).DisallowUnknownFields().Decode(&set); err != nil {
		panic(err)
	}
	return set
}

// Ignores reports whether path is of a kind that the rules leave out.
func Ignores(path string) bool { return anyMatches(rules().Allowlist.Paths, path) }

// Find returns the matches in a file, by line.
func Find(path string, data []byte) []Match {
	set, text := rules(), string(narrow(data))
	lower := strings.ToLower(text)
	var matches, generic []Match
	for _, r := range set.Rules {
		if len(r.Keywords) > 0 && !containsAny(lower, r.Keywords) || r.Path != nil && !r.Path().MatchString(path) {
			continue
		}
		for _, m := range r.find(text) {
			allows := func(a allowlist) bool { return a.allows(path, m) }
			switch {
			case allows(set.Allowlist), slices.ContainsFunc(r.Allowlists, allows), strings.Contains(m.wholeLine, Waiver):
			case r.isGeneric:
				generic = append(generic, m)
			default:
				matches = append(matches, m)
			}
		}
	}
	for _, g := range generic {
		covers := func(m Match) bool { return m.Line == g.Line && strings.Contains(m.Secret, g.Secret) }
		if !slices.ContainsFunc(matches, covers) {
			matches = append(matches, g)
		}
	}
	slices.SortStableFunc(matches, func(a, b Match) int { return cmp.Compare(a.Line, b.Line) })
	return matches
}

// narrow makes ASCII of ASCII in UTF-16.
func narrow(data []byte) []byte {
	if bytes.HasPrefix(data, []byte("\xff\xfe")) || bytes.HasPrefix(data, []byte("\xfe\xff")) {
		return bytes.ReplaceAll(data[2:], []byte{0}, nil)
	}
	return data
}

// redacted takes the place of a secret.
const redacted = "REDACTED"

// Redact takes the secrets out of a text that is to be shown, such as a path.
func Redact(text string) string {
	for _, m := range Find("", []byte(text)) {
		text = strings.ReplaceAll(text, m.Secret, redacted)
	}
	return text
}

func (r rule) find(text string) (matches []Match) {
	if r.Regex == nil {
		return []Match{{Rule: r.ID}}
	}
	number, counted := 1, 0
	for _, at := range r.Regex().FindAllStringSubmatchIndex(text, -1) {
		start, end := r.secretIn(at)
		number += strings.Count(text[counted:start], "\n")
		counted = start
		if r.Entropy > 0 && entropy(text[start:end]) <= r.Entropy {
			continue
		}
		line, _, _ := strings.Cut(text[strings.LastIndexByte(text[:start], '\n')+1:], "\n")
		matches = append(matches, Match{r.ID, number, text[start:end], strings.Trim(text[at[0]:at[1]], "\n"), line})
	}
	return matches
}

// secretIn picks the rule's group, or the first that is not empty, or the whole match.
func (r rule) secretIn(at []int) (start, end int) {
	for i := 2 * max(r.SecretGroup, 1); i < len(at); i += 2 {
		if at[i] < at[i+1] {
			return at[i], at[i+1]
		}
	}
	return at[0], at[1]
}

func (a allowlist) allows(path string, m Match) bool {
	target := m.Secret
	switch a.RegexTarget {
	case "match":
		target = m.text
	case "line":
		target = m.wholeLine
	}
	byPath, byRegex := anyMatches(a.Paths, path), anyMatches(a.Regexes, target)
	byWord := containsAny(strings.ToLower(m.Secret), a.Stopwords)
	if a.Condition == "AND" {
		return (byPath || a.Paths == nil) && (byRegex || a.Regexes == nil) && (byWord || a.Stopwords == nil)
	}
	return byPath || byRegex || byWord
}

func anyMatches(patterns []pattern, text string) bool {
	return slices.ContainsFunc(patterns, func(p pattern) bool { return p().MatchString(text) })
}

func containsAny(lower string, words []string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(lower, strings.ToLower(word)) })
}

// entropy is Shannon's, in bits a byte.
func entropy(text string) (bits float64) {
	var counts [256]float64
	for i := range len(text) {
		counts[text[i]]++
	}
	for _, count := range counts {
		if p := count / float64(len(text)); p > 0 {
			bits -= p * math.Log2(p)
		}
	}
	return bits
}
