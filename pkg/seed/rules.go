package seed

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/pkg/internal/lazyregexp"
	"github.com/aisb-runtime/aisb-runtime/pkg/keyscan"
)

// "Always allow" saves a command as it was run, with any key in it.

func holdsKey(pattern string) bool {
	command := strings.NewReplacer(":*", "", "*", "").Replace(pattern)
	return keyscan.HasRandomWord(command) || !keyscan.IsPlainCommand(command)
}

func (l *loader) dropAllowRule(pattern string) {
	l.leaveOut("the rule that allows %q..., since a key may follow\nhint: the agent asks again; allow it inside",
		keyscan.PlainStart(pattern))
}

// widenRule returns a pattern that denies, or asks about, all that one with a key does.
func (l *loader) widenRule(pattern string) string {
	wider := keyscan.PlainStart(pattern) + "*"
	l.leaveOut("the end of a rule, since it may be a key; inside, the rule is for %q", wider)
	return wider
}

// dropAllowRules checks a list of TOOL(PATTERN).
func (l *loader) dropAllowRules(o Object, key string, shells ...string) {
	if o.list(key) == nil {
		return
	}
	o[key] = slices.DeleteFunc(o.list(key), func(item any) bool {
		rule, _ := item.(string)
		tool, pattern, _ := strings.Cut(strings.TrimSuffix(rule, ")"), "(")
		hasKey := keyscan.InCommand(rule) || keyscan.HasRandomWord(rule) || slices.Contains(shells, tool) && holdsKey(pattern)
		if hasKey {
			l.dropAllowRule(pattern)
		}
		return hasKey
	})
}

// widenClaudeRules checks a list of rules that deny or ask. Their patterns may describe keys, as in *TOKEN=*.
func (l *loader) widenClaudeRules(rules []any) {
	for i, item := range rules {
		rule, _ := item.(string)
		if pattern, isShell := strings.CutPrefix(strings.TrimSuffix(rule, ")"), "Bash("); isShell && holdsKey(pattern) {
			rules[i] = "Bash(" + l.widenRule(pattern) + ")"
		}
	}
}

// opencodeRule matches "PATTERN": "ACTION", as encoding/json indents it.
var opencodeRule = lazyregexp.New(`("(?:[^"\\\n]|\\.)*"): "(allow|ask|deny)"`)

// adaptOpencodeRules works on their text, since their order counts. The last that matches decides, so a wider
// rule that asks could beat one that denies. That is why all but those that allow become denials.
func (l *loader) adaptOpencodeRules(text []byte) []byte {
	return opencodeRule().ReplaceAllFunc(text, func(rule []byte) []byte {
		var pattern string
		match := opencodeRule().FindSubmatch(rule)
		if json.Unmarshal(match[1], &pattern) != nil || !holdsKey(pattern) {
			return rule
		}
		if string(match[2]) == "allow" {
			l.dropAllowRule(pattern)
			return []byte(`"(left out)": "ask"`) // which matches no command
		}
		wider, _ := json.Marshal(l.widenRule(pattern)) // it is a string
		return append(wider, `: "deny"`...)
	})
}

// dropCodexAllowRules is dropAllowRules for the lines that Codex adds to its rules.
func (l *loader) dropCodexAllowRules() error {
	i := slices.IndexFunc(l.Files, func(f File) bool { return f.Name == "rules/default.rules" })
	if i < 0 {
		return nil
	}
	f := l.Files[i]
	data, err := f.read()
	kept := strings.Join(slices.DeleteFunc(slices.Collect(strings.Lines(string(data))), func(line string) bool {
		pattern, isAllowed := strings.CutSuffix(strings.TrimSpace(line), `, decision="allow")`)
		var words []string
		if !isAllowed || json.Unmarshal([]byte(strings.TrimPrefix(pattern, "prefix_rule(pattern=")), &words) != nil ||
			keyscan.IsPlainCommand(joinWords(words)) {
			return false
		}
		l.dropAllowRule(joinWords(words))
		return true
	}), "")
	if kept != string(data) {
		l.Files[i] = File{Name: f.Name, Suffix: kept, Stamp: digest([]byte(kept)), Forced: true}
	}
	return err
}
