package lint

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	gitleaks "github.com/zricethezav/gitleaks/v8/config"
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
	Path, Regex *regexp.Regexp
	// Keywords spare us the Regex in a text that has none of them.
	Keywords    []string
	SecretGroup int
	Entropy     float64
	Allowlists  []allowlist
}

// allowlist describes matches that are not secrets.
type allowlist struct {
	Description, Condition, RegexTarget string
	Paths, Regexes                      []*regexp.Regexp
	Stopwords                           []string
}

// match is one place where a rule applies. Only rule and number may be shown.
type match struct {
	rule               string
	number             int
	secret, text, line string
}

const (
	// genericRule matches much that a more exact rule also names.
	genericRule = "generic-api-key"
	// waiver, anywhere in a line, says that it holds no real secret.
	waiver = "gitleaks:allow"
)

func loadRules() (*ruleSet, error) {
	var set ruleSet
	// A field that we do not know would be a rule that we apply wrongly.
	decoder := toml.NewDecoder(strings.NewReader(gitleaks.DefaultConfig)).DisallowUnknownFields()
	if err := decoder.Decode(&set); err != nil {
		return nil, fmt.Errorf("read the rule set: %w", err)
	}
	return &set, nil
}

// ignores reports whether path is of a kind that the rules leave out.
func (set *ruleSet) ignores(path string) bool { return anyMatches(set.Allowlist.Paths, path) }

// find returns the matches in a file, by line.
func (set *ruleSet) find(path string, data []byte) []match {
	// Without its NULs, ASCII in UTF-16 is ASCII.
	if bytes.HasPrefix(data, []byte("\xff\xfe")) || bytes.HasPrefix(data, []byte("\xfe\xff")) {
		data = bytes.ReplaceAll(data[2:], []byte{0}, nil)
	}
	text := string(data)
	lower := strings.ToLower(text)
	var exact, generic []match
	for _, r := range set.Rules {
		if r.Path != nil && !r.Path.MatchString(path) || len(r.Keywords) > 0 && !containsAny(lower, r.Keywords) {
			continue
		}
		for _, m := range r.find(text) {
			allows := func(a allowlist) bool { return a.allows(path, m) }
			switch {
			case allows(set.Allowlist), slices.ContainsFunc(r.Allowlists, allows), strings.Contains(m.line, waiver):
			case r.ID == genericRule:
				generic = append(generic, m)
			default:
				exact = append(exact, m)
			}
		}
	}
	generic = slices.DeleteFunc(generic, func(g match) bool {
		return slices.ContainsFunc(exact, func(m match) bool {
			return m.number == g.number && strings.Contains(m.secret, g.secret)
		})
	})
	return slices.SortedStableFunc(slices.Values(append(exact, generic...)), func(a, b match) int {
		return cmp.Compare(a.number, b.number)
	})
}

// redact takes the secrets out of a text that is to be shown, such as a path.
func (set *ruleSet) redact(text string) string {
	for _, m := range set.find("", []byte(text)) {
		text = strings.ReplaceAll(text, m.secret, "REDACTED")
	}
	return text
}

func (r rule) find(text string) (matches []match) {
	if r.Regex == nil {
		return []match{{rule: r.ID}}
	}
	number, counted := 1, 0
	for _, at := range r.Regex.FindAllStringSubmatchIndex(text, -1) {
		start, end := r.secretIn(at)
		number += strings.Count(text[counted:start], "\n")
		counted = start
		if r.Entropy > 0 && entropy(text[start:end]) <= r.Entropy {
			continue
		}
		line, _, _ := strings.Cut(text[strings.LastIndexByte(text[:start], '\n')+1:], "\n")
		matches = append(matches, match{r.ID, number, text[start:end], strings.Trim(text[at[0]:at[1]], "\n"), line})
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

func (a allowlist) allows(path string, m match) bool {
	target := m.secret
	switch a.RegexTarget {
	case "match":
		target = m.text
	case "line":
		target = m.line
	}
	byPath, byRegex := anyMatches(a.Paths, path), anyMatches(a.Regexes, target)
	byWord := containsAny(strings.ToLower(m.secret), a.Stopwords)
	if a.Condition == "AND" {
		return (byPath || a.Paths == nil) && (byRegex || a.Regexes == nil) && (byWord || a.Stopwords == nil)
	}
	return byPath || byRegex || byWord
}

func anyMatches(patterns []*regexp.Regexp, text string) bool {
	return slices.ContainsFunc(patterns, func(p *regexp.Regexp) bool { return p.MatchString(text) })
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
