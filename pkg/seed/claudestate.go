package seed

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
)

// ClaudeKey is the variable whose key Claude Code uses on a terminal only once the user has approved it.
const ClaudeKey = "ANTHROPIC_API_KEY"

// keyTail returns the part by which Claude Code remembers a key.
func keyTail(key string) string { return key[max(len(key)-20, 0):] }

// claudeAnswers returns the answers to Claude Code's first questions, given the host's state. Each
// project has a new home, where it would ask again, and its first-run set-up needs a host that no key needs.
func (l *loader) claudeAnswers(state []byte) Object {
	answers := Object{}
	key := l.passedValue(ClaudeKey)
	if key+l.passedValue("ANTHROPIC_AUTH_TOKEN")+l.passedValue("CLAUDE_CODE_OAUTH_TOKEN") != "" {
		answers["hasCompletedOnboarding"] = true
	}
	if theme := valueIn[string](state, "theme"); strings.HasPrefix(theme, "dark") || strings.HasPrefix(theme, "light") {
		answers["theme"] = theme
	}
	type project struct{ HasTrustDialogAccepted bool }
	isTrusted := func(dir string) bool { return dir != "" && valueIn[project](state, dir).HasTrustDialogAccepted }
	if isTrusted(l.Project) || isTrusted(l.Checkout) {
		projects := map[string]any{}
		for _, dir := range slices.DeleteFunc([]string{l.Project, l.Checkout}, func(dir string) bool { return dir == "" }) {
			projects[dir] = map[string]any{"hasTrustDialogAccepted": true}
		}
		answers["projects"] = projects
	}
	type responses struct{ Approved []string }
	approved := valueIn[responses](state, "customApiKeyResponses").Approved
	l.KeyIsApproved = key != "" && slices.Contains(approved, keyTail(key))
	return answers
}

// passedValue returns a variable's value on the host, if the container gets it or a stand-in for it.
func (l *loader) passedValue(name string) string {
	if l.Passes == nil || !l.Passes(name) {
		return ""
	}
	return cmp.Or(l.Getenv(name), getenv(l.Env, name))
}

// valueIn decodes the value of the first key of a name, or nothing. It spares a start the parsing of megabytes.
func valueIn[T any](document []byte, name string) (value T) {
	if _, rest, found := bytes.Cut(document, []byte(strconv.Quote(name)+":")); found {
		_ = json.NewDecoder(bytes.NewReader(rest)).Decode(&value) // then the agent asks
	}
	return value
}

// ApproveClaudeKey has Claude Code take a stand-in without asking, as it takes the key on the host.
func (s *Seed) ApproveClaudeKey(standIn string) {
	s.AddLogin(ClaudeState, Object{"customApiKeyResponses": map[string]any{"approved": []any{keyTail(standIn)}}}, false)
}
